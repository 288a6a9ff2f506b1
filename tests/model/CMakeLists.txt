gyre_tests(model gyre_model gyre_exchange)
gyre_manual_block(model sequences.md 1 sequences_search)
