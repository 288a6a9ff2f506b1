# The extension module, and with it the package in build/python. pip installs the component "python".
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(gyre_python NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
gyre_configure(gyre_python)
gyre_unity_build(gyre_python)
target_compile_definitions(gyre_python PRIVATE GYRE_VERSION="${PROJECT_VERSION}")
target_compile_options(gyre_python PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(gyre_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(gyre_python PRIVATE gyre_cli gyre_train ${CMAKE_DL_LIBS})
set(package ${CMAKE_CURRENT_BINARY_DIR}/gyre)
set_target_properties(gyre_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                             INSTALL_RPATH $ORIGIN/lib)

file(MAKE_DIRECTORY ${package})
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gyre gyre/*.py* gyre/*.typed gyre/torch)
foreach(part ${parts})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/gyre/${part} ${package}/${part} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS gyre_python DESTINATION gyre COMPONENT python)
  foreach(folder core io compile runtime layers numpy data model exchange train cli cuda)
    if(TARGET gyre_${folder})
      set_target_properties(gyre_${folder} PROPERTIES INSTALL_RPATH $ORIGIN)
      install(TARGETS gyre_${folder} DESTINATION gyre/lib COMPONENT python)
    endif()
  endforeach()
endif()
