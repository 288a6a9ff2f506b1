# The targets that users link, whether Gyre is installed or is a part of their project.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
option(GYRE_INSTALL "Let cmake --install install Gyre" ON)

set(libraries)
foreach(folder core io compile runtime layers numpy data model check exchange train cli)
  if(TARGET gyre_${folder})
    list(APPEND libraries gyre_${folder})
  endif()
endforeach()

add_library(gyre_all INTERFACE)
target_link_libraries(gyre_all INTERFACE ${libraries})
set_target_properties(gyre_all PROPERTIES EXPORT_NAME gyre)
add_library(gyre::gyre ALIAS gyre_all)

add_library(gyre_inference INTERFACE)
target_link_libraries(gyre_inference INTERFACE gyre_model)
set_target_properties(gyre_inference PROPERTIES EXPORT_NAME inference)
add_library(gyre::inference ALIAS gyre_inference)

# From the shared libraries' objects, which are position-independent already. Its dependencies are named by their files,
# so that the installed package need not find them.
find_library(HWY_LIBRARY hwy REQUIRED)
add_library(gyre_inference_static STATIC)
foreach(folder core io compile runtime model)
  target_sources(gyre_inference_static PRIVATE $<TARGET_OBJECTS:gyre_${folder}>)
  add_dependencies(gyre_inference_static gyre_${folder})
endforeach()
target_compile_features(gyre_inference_static INTERFACE cxx_std_20)
target_include_directories(gyre_inference_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                           $<INSTALL_INTERFACE:include>)
target_link_libraries(gyre_inference_static INTERFACE ${ARMADILLO_LIBRARIES} ${BLAS_LIBRARIES} ${HWY_LIBRARY}
                                                      ${CMAKE_THREAD_LIBS_INIT} ${ZLIB_LIBRARIES} ${CMAKE_DL_LIBS})
# A host may load several plug-ins with different versions of Gyre, so none may export its symbols.
target_link_options(gyre_inference_static INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,libgyre_inference_static.a>)
set_target_properties(gyre_inference_static PROPERTIES EXPORT_NAME inference_static LINKER_LANGUAGE CXX)
add_library(gyre::inference_static ALIAS gyre_inference_static)

if(NOT GYRE_INSTALL)
  return()
endif()

# The libraries and programs find each other wherever the prefix is moved.
set_target_properties(${libraries} PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS ${libraries} gyre_all gyre_inference gyre_inference_static EXPORT gyre-targets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/gyre TYPE INCLUDE)
if(TARGET gyre_mpi)
  set_target_properties(gyre_mpi PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS gyre_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mpi)
endif()
if(TARGET gyre_cuda)
  set_target_properties(gyre_cuda PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS gyre_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
foreach(program gyre_program gyre-bench)
  if(TARGET ${program})
    set_target_properties(${program} PROPERTIES INSTALL_RPATH $ORIGIN/${libraries_from_programs})
    install(TARGETS ${program})
  endif()
endforeach()

# Gyre's own dependencies are private to its shared libraries, so the package needs to find none.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gyre)
install(EXPORT gyre-targets NAMESPACE gyre:: FILE gyre-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/gyre-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/gyre-config-version.cmake DESTINATION ${package_folder})
