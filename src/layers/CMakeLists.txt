gyre_library(layers COLD PUBLIC gyre_io PRIVATE ${ARMADILLO_LIBRARIES} ${BLAS_LIBRARIES} ICU::uc ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_include_directories(gyre_layers SYSTEM PRIVATE ${ARMADILLO_INCLUDE_DIRS})
