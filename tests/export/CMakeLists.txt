if(NOT TARGET gyre_program)
  return()
endif()

add_library(export_test_layers MODULE layers.cpp)
gyre_configure(export_test_layers)
target_compile_options(export_test_layers PRIVATE -O0)
target_link_libraries(export_test_layers PRIVATE gyre_layers)

add_test(NAME export COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-python.sh -m unittest discover
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(export PROPERTIES ENVIRONMENT
                     "GYRE=$<TARGET_FILE:gyre_program>;GYRE_PLUGIN=$<TARGET_FILE:export_test_layers>")
