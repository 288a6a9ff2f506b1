find_package(Threads REQUIRED)
gyre_tests(core gyre_runtime Threads::Threads ${ARMADILLO_LIBRARIES})
target_include_directories(core_tests SYSTEM PRIVATE ${ARMADILLO_INCLUDE_DIRS})
