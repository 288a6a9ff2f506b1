gyre_library(check COLD PUBLIC gyre_core PRIVATE gyre_model)
