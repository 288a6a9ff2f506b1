gyre_library(core PRIVATE ${ARMADILLO_LIBRARIES} ${BLAS_LIBRARIES} nlohmann_json::nlohmann_json)
target_include_directories(gyre_core SYSTEM PRIVATE ${ARMADILLO_INCLUDE_DIRS} ${ICU_INCLUDE_DIRS})
target_compile_options(gyre_core PRIVATE -fopenmp-simd)
