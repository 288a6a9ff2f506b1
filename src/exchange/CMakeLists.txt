gyre_library(exchange PUBLIC gyre_model)
