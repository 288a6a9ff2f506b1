gyre_library(runtime PUBLIC gyre_core PRIVATE gyre_compile OpenMP::OpenMP_CXX hwy::hwy ${CMAKE_DL_LIBS})
