gyre_tests(formats gyre_cli gyre_model gyre_train)
