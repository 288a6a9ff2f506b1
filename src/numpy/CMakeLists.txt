gyre_library(numpy PUBLIC gyre_io PRIVATE PkgConfig::ZIP)
