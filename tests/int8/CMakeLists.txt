gyre_tests(int8 gyre_cli gyre_model gyre_train)
target_sources(int8_tests PRIVATE ../model/allocations.cpp)
