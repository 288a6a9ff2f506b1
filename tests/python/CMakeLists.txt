if(NOT TARGET gyre_python OR NOT TARGET gyre_program)
  return()
endif()

add_test(NAME python COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-python.sh --package -m pytest --quiet
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(python PROPERTIES ENVIRONMENT
                     "PYTHONPATH=${PROJECT_BINARY_DIR}/python;GYRE=$<TARGET_FILE:gyre_program>")
