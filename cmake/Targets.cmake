if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  # The kernels are vectorised by hand, so -O3 would only slow the build.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  find_program(CCACHE ccache)
  if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  endif()
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

# The settings of every target that is built from Gyre's own sources.
function(gyre_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
                                           $<$<BOOL:${GYRE_WARNINGS_AS_ERRORS}>:-Werror>)
  # GCC 12 takes a literal that is joined to a string for an overlapping copy.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  # Clang 19 blames every caller of stable_sort for a deprecated call inside GCC 12's library.
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION MATCHES "^19\\.")
    target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  endif()
endfunction()

# Compiles the target's sources folder by folder. Most of a small file's time goes to the standard headers and their
# templates, which a folder then pays for once. So no two files of a folder may give a private name to different things.
function(gyre_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GYRE_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    # Highway has a kernel's file include itself, and Armadillo would slow each rebuild of its neighbours.
    file(STRINGS ${source} stays_apart REGEX "^#include .(hwy/foreach_target|(gyre/core/)?armadillo)")
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    if(NOT stays_apart)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()

# Makes gyre_<folder> from the sources under the current folder. Undefined symbols are refused, so a folder can use
# only what it links. COLD is for code that builds graphs or writes files, and takes no time beside the numbers.
function(gyre_library folder)
  cmake_parse_arguments(PARSE_ARGV 1 LINK "COLD" "" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(gyre_${folder} SHARED ${sources})
  gyre_configure(gyre_${folder})
  gyre_unity_build(gyre_${folder})
  target_include_directories(gyre_${folder} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                   $<INSTALL_INTERFACE:include>)
  # A project that fetches Gyre and sets no build type still gets it optimised.
  target_compile_options(gyre_${folder} PRIVATE -fno-semantic-interposition $<$<CONFIG:>:-O2>)
  if(LINK_COLD)
    target_compile_options(gyre_${folder} PRIVATE $<$<OR:$<CONFIG:>,$<CONFIG:Release>>:-O1>)
  endif()
  # A sanitizer's runtime is in the program, so its symbols are undefined in a library.
  if(NOT GYRE_SANITIZE)
    target_link_options(gyre_${folder} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--no-undefined>)
  endif()
  target_link_libraries(gyre_${folder} PUBLIC ${LINK_PUBLIC} PRIVATE ${LINK_PRIVATE})
endfunction()
