gyre_library(model PUBLIC gyre_runtime)
