gyre_library(cli COLD PUBLIC gyre_layers PRIVATE gyre_data gyre_exchange gyre_train CLI11::CLI11 spdlog::spdlog)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS GYRE_VERSION="${PROJECT_VERSION}")
