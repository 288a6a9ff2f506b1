gyre_tests(runtime gyre_layers gyre_runtime hwy::hwy)
