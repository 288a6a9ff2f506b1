if(NOT TARGET gyre_program)
  return()
endif()

add_executable(import_driver driver.cpp)
gyre_configure(import_driver)
target_compile_options(import_driver PRIVATE -O0)
target_link_libraries(import_driver PRIVATE gyre_exchange)

add_test(NAME import COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-python.sh -m unittest discover
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(import PROPERTIES ENVIRONMENT
                     "GYRE=$<TARGET_FILE:gyre_program>;GYRE_IMPORT_DRIVER=$<TARGET_FILE:import_driver>")
if(TARGET gyre_python)
  set_property(TEST import APPEND PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
