gyre_library(compile PUBLIC gyre_core)
