add_executable(gyre_program gyre/main.cpp)
gyre_configure(gyre_program)
target_link_libraries(gyre_program PRIVATE gyre_cli)
set_target_properties(gyre_program PROPERTIES OUTPUT_NAME gyre)
