gyre_tests(cli gyre_cli gyre_model)
