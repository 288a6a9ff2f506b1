# Instruments everything that is built. CMakePresets.json has the usual choices.
set(GYRE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
if(NOT GYRE_SANITIZE)
  return()
endif()
add_compile_options(-fsanitize=${GYRE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
# An instrumented loop cannot be vectorised as its pragma asks.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
add_link_options(-fsanitize=${GYRE_SANITIZE})
