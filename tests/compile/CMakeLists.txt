gyre_tests(compile gyre_layers gyre_runtime hwy::hwy)
target_sources(compile_tests PRIVATE ${PROJECT_SOURCE_DIR}/apps/gyre-bench/matrix_cells.cpp)
