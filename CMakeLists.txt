cmake_minimum_required(VERSION 3.25)
project(gyre VERSION 0.1.0 LANGUAGES C CXX)

option(GYRE_BUILD_PROGRAMS "Build gyre, gyre-bench and the examples" ${PROJECT_IS_TOP_LEVEL})
option(GYRE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(GYRE_BUILD_PYTHON "Build the Python package, for a Python that has nanobind" OFF)
option(GYRE_UNITY_BUILD "Compile the sources of each folder as one unit" ON)
option(GYRE_WITH_XBYAK "Generate x86-64 machine code for fused regions, if Xbyak is found" ON)
option(GYRE_WARNINGS_AS_ERRORS "Stop at any compiler warning" OFF)

include(cmake/Targets.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Dependencies.cmake)

foreach(folder core io compile runtime layers numpy data model check exchange train cli cuda)
  add_subdirectory(src/${folder})
endforeach()

if(GYRE_BUILD_TESTS)
  enable_testing()
endif()

if(GYRE_BUILD_PROGRAMS)
  add_subdirectory(apps)
  add_subdirectory(bench/loops)
  add_subdirectory(bench/products)
  add_subdirectory(examples/loops)
endif()

if(GYRE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL AND GYRE_INSTALL)
  include(cmake/Package.cmake)
endif()

if(GYRE_BUILD_TESTS)
  add_subdirectory(tests)
endif()
