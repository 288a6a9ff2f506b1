gyre_library(numpy PUBLIC gyre_core PRIVATE PkgConfig::ZIP)
