gyre_library(train PUBLIC gyre_layers gyre_data gyre_model PRIVATE gyre_numpy fmt::fmt ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(gyre_train PRIVATE -fopenmp-simd)
add_subdirectory(../mpi ../mpi)
