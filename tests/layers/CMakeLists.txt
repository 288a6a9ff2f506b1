gyre_tests(layers gyre_layers gyre_check gyre_runtime)

add_library(example_plugin MODULE ${PROJECT_SOURCE_DIR}/examples/custom_layer/plugin.cpp)
gyre_configure(example_plugin)
target_compile_options(example_plugin PRIVATE -O0)
target_link_libraries(example_plugin PRIVATE gyre_layers)
add_dependencies(layers_tests example_plugin)
set_tests_properties(layers PROPERTIES ENVIRONMENT_MODIFICATION GYRE_EXAMPLE_PLUGIN=set:$<TARGET_FILE:example_plugin>)
