gyre_library(runtime PUBLIC gyre_core PRIVATE gyre_compile Threads::Threads hwy::hwy ${CMAKE_DL_LIBS})

if(GYRE_WITH_XBYAK AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h)
  if(XBYAK_INCLUDE_DIR)
    target_include_directories(gyre_runtime SYSTEM PRIVATE ${XBYAK_INCLUDE_DIR})
    target_compile_definitions(gyre_runtime PRIVATE GYRE_HAS_XBYAK)
    # The library is all inline functions, which must not meet those of another release in the host program.
    target_compile_options(gyre_runtime PRIVATE -fvisibility-inlines-hidden)
  else()
    message(WARNING "Xbyak was not found, so fused regions will be interpreted, which is slower")
  endif()
endif()
