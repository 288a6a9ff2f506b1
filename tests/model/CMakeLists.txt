gyre_tests(model gyre_model gyre_exchange)
