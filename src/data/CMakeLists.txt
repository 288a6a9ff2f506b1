gyre_library(data PUBLIC gyre_io PRIVATE gyre_numpy ${ARMADILLO_LIBRARIES} ${SNDFILE_LIBRARY} ICU::uc ZLIB::ZLIB)
target_include_directories(gyre_data SYSTEM PRIVATE ${ARMADILLO_INCLUDE_DIRS} ${DATE_INCLUDE_DIR} ${SNDFILE_INCLUDE_DIR})
# GCC sees an unset value in the date library's parser, once that is inlined.
target_compile_options(gyre_data PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_definitions(gyre_data PRIVATE GYRE_VERSION="${PROJECT_VERSION}")
