add_executable(gyre-bench-products main.cpp)
gyre_configure(gyre-bench-products)
target_link_libraries(gyre-bench-products PRIVATE gyre_runtime)
