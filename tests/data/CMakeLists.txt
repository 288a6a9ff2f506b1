gyre_tests(data gyre_data gyre_numpy ZLIB::ZLIB ${SNDFILE_LIBRARY})
target_include_directories(data_tests SYSTEM PRIVATE ${SNDFILE_INCLUDE_DIR})
