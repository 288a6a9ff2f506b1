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

# The manual's C++ example, as it stands there.
set(manual ${PROJECT_SOURCE_DIR}/docs/training.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} text)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${text}")
file(CONFIGURE OUTPUT manual_example.cpp CONTENT "${CMAKE_MATCH_1}" @ONLY)
add_executable(training_example ${CMAKE_CURRENT_BINARY_DIR}/manual_example.cpp)
target_compile_options(training_example PRIVATE -O0)
target_include_directories(training_example SYSTEM PRIVATE ${ARMADILLO_INCLUDE_DIRS})
target_link_libraries(training_example PRIVATE gyre_train ${ARMADILLO_LIBRARIES})
set_target_properties(training_example PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME training_example COMMAND training_example)
