# A module that is loaded only when a GPU is asked for. It opens CUDA's libraries itself, so it links none of them.
option(GYRE_WITH_CUDA "Build the CUDA back end, if the toolkit is found" ON)
if(GYRE_WITH_CUDA)
  find_package(CUDAToolkit 12.1 QUIET)
endif()
if(NOT GYRE_WITH_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "Building without the CUDA back end")
  return()
endif()

# The device code is compiled at run time, so the module carries its text.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cuh)
set(definitions "")
foreach(path ${kernel_files})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND definitions "inline constexpr std::string_view ${name} = R\"cuda(${text})cuda\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/kernel_text.hpp @ONLY CONTENT [[#pragma once
#include <string_view>
namespace gyre::cuda::kernel_text {
@definitions@}
]])

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_cuda MODULE ${sources})
gyre_configure(gyre_cuda)
gyre_unity_build(gyre_cuda)
target_include_directories(gyre_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(gyre_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gyre_cuda PRIVATE gyre_runtime gyre_compile gyre_io ZLIB::ZLIB ${CMAKE_DL_LIBS})
add_dependencies(gyre_train gyre_cuda)
if(NOT GYRE_SANITIZE)
  target_link_options(gyre_cuda PRIVATE LINKER:--no-undefined)
endif()
