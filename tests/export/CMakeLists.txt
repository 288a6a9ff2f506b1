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
# Each ONNX file is imported again, with the tools of tests/import.
set_property(TEST export APPEND PROPERTY ENVIRONMENT
             GYRE_IMPORT_DRIVER=$<TARGET_FILE:import_driver> PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/import)

# The examples of docs/inference.md, as they stand there: the C one as a program, and the C++ ones in a plug-in.
set(manual ${PROJECT_SOURCE_DIR}/docs/inference.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} text)
string(REGEX MATCH "```c\n([^`]*)```" block "${text}")
file(CONFIGURE OUTPUT stream_program.c CONTENT [[@CMAKE_MATCH_1@]] @ONLY)
string(REGEX MATCH "```cpp\n([^`]*)```.*```cpp\n([^`]*)```" block "${text}")
set(cpp_examples "${CMAKE_MATCH_1}${CMAKE_MATCH_2}")
configure_file(plug_in.cpp.in plug_in.cpp @ONLY)
add_executable(stream_program ${CMAKE_CURRENT_BINARY_DIR}/stream_program.c)
target_compile_options(stream_program PRIVATE -std=c99 -Wall -Wextra -pedantic -Werror)
add_library(stream_plug_in MODULE ${CMAKE_CURRENT_BINARY_DIR}/plug_in.cpp)
target_compile_options(stream_plug_in PRIVATE -O0)
foreach(example stream_program stream_plug_in)
  target_link_libraries(${example} PRIVATE gyre::inference_static)
  set_target_properties(${example} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
set_property(TEST export APPEND PROPERTY ENVIRONMENT
             CC=${CMAKE_C_COMPILER} GYRE_SANITIZE=${GYRE_SANITIZE} GYRE_MODEL_LIBRARY=$<TARGET_FILE:gyre_model>
             GYRE_STREAM_PROGRAM=$<TARGET_FILE:stream_program> GYRE_STREAM_PLUG_IN=$<TARGET_FILE:stream_plug_in>)
