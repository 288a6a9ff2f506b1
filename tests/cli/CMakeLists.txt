gyre_tests(cli gyre_cli gyre_model gyre_data gyre_numpy)
target_sources(cli_tests PRIVATE ../model/allocations.cpp)
