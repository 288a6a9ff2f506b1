gyre_library(model PUBLIC gyre_runtime gyre_io)
