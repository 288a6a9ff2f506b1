gyre_library(io PUBLIC gyre_core PRIVATE ZLIB::ZLIB)
