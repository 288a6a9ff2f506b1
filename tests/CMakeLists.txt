find_package(GTest REQUIRED)

# Makes one test program from the sources under the current folder, linked to the given libraries.
function(gyre_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  gyre_configure(${name}_tests)
  gyre_unity_build(${name}_tests)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Tests spend their time in the library; optimising them only slows the build.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE ${ARGN} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT GYRE_SOURCE_DIR=${PROJECT_SOURCE_DIR})
endfunction()

# Lets a test program include the C++ block of a manual page at `index`, from 0, as `name`.inc.
function(gyre_manual_block tests page index name)
  set(path ${PROJECT_SOURCE_DIR}/docs/${page})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  foreach(unused RANGE ${index})
    string(REGEX MATCH "```cpp\n([^`]*)```(.*)" block "${text}")
    set(text "${CMAKE_MATCH_2}")
  endforeach()
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "${CMAKE_MATCH_1}" @ONLY)
  target_include_directories(${tests}_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
