gyre_library(data PUBLIC gyre_core PRIVATE ZLIB::ZLIB)
target_link_libraries(gyre_data PRIVATE ICU::uc ${SNDFILE_LIBRARY} ${KISSFFT_LIBRARY})
target_include_directories(gyre_data SYSTEM PRIVATE ${SNDFILE_INCLUDE_DIR} ${KISSFFT_INCLUDE_DIR})
