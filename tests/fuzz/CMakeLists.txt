# An ordinary build knows these sources, so that they are linted, but does not compile them.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
gyre_configure(fuzz_targets)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC gyre_cli gyre_train gyre_exchange gyre_numpy)

if(GYRE_SANITIZE MATCHES fuzzer)
  # Only the library's coverage is to guide the search.
  target_compile_options(fuzz_targets PRIVATE -fno-sanitize=all)
  add_executable(gyre_fuzz)
  target_link_libraries(gyre_fuzz PRIVATE fuzz_targets)
  target_link_options(gyre_fuzz PRIVATE -fsanitize=fuzzer)
endif()
