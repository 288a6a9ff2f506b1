gyre_tests(train gyre_train ${ARMADILLO_LIBRARIES})
target_include_directories(train_tests SYSTEM PRIVATE ${ARMADILLO_INCLUDE_DIRS})
target_compile_definitions(train_tests PRIVATE GYRE_ROOT="${PROJECT_SOURCE_DIR}")

if(TARGET gyre_program)
  add_dependencies(train_tests gyre_program)
  target_compile_definitions(train_tests PRIVATE GYRE_PROGRAM="$<TARGET_FILE:gyre_program>"
                                                 GYRE_MPIRUN="$<$<TARGET_EXISTS:gyre_mpi>:${MPIEXEC_EXECUTABLE}>")
else()
  set_source_files_properties(process_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
