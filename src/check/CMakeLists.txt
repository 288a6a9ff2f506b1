gyre_library(check PUBLIC gyre_core PRIVATE gyre_model)
