cmake_minimum_required(VERSION 3.25)
project(custom_layer LANGUAGES CXX)

set(GYRE_GIT_URL "" CACHE STRING "Build Gyre from this repository, instead of using an installed one")
if(GYRE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(gyre GIT_REPOSITORY ${GYRE_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(gyre)
else()
  find_package(gyre REQUIRED)
endif()

# For gyre --plugin.
add_library(my_cells MODULE plugin.cpp)
target_link_libraries(my_cells PRIVATE gyre::gyre)

# The whole command line, with the cells built in.
add_executable(my_gyre main.cpp)
target_link_libraries(my_gyre PRIVATE gyre::gyre)

add_executable(check_cells check.cpp)
target_link_libraries(check_cells PRIVATE gyre::gyre)
