gyre_tests(compile gyre_layers gyre_runtime)
