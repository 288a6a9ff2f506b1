add_executable(gyre_program gyre/main.cpp)
gyre_configure(gyre_program)
target_link_libraries(gyre_program PRIVATE gyre_cli)
set_target_properties(gyre_program PROPERTIES OUTPUT_NAME gyre)

# The benchmark carries the workloads that the peers' scripts read, so that it runs from anywhere.
foreach(name workloads matrix_workloads)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bench/${name}.json)
  file(READ ${PROJECT_SOURCE_DIR}/bench/${name}.json ${name})
endforeach()
file(CONFIGURE OUTPUT generated/workloads_text.hpp @ONLY CONTENT [[#pragma once
namespace gyre::bench {
inline constexpr const char* workloads_text = R"json(@workloads@)json";
inline constexpr const char* matrix_workloads_text = R"json(@matrix_workloads@)json";
}
]])
add_executable(gyre-bench gyre-bench/cells.cpp gyre-bench/main.cpp gyre-bench/matrix_cells.cpp gyre-bench/measure.cpp)
gyre_configure(gyre-bench)
target_include_directories(gyre-bench PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(gyre-bench PRIVATE gyre_train CLI11::CLI11)
