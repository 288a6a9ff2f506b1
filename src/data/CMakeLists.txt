gyre_library(data PUBLIC gyre_core PRIVATE ZLIB::ZLIB)
