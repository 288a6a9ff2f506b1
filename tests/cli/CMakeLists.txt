gyre_tests(cli gyre_cli gyre_model gyre_data gyre_numpy ${SNDFILE_LIBRARY} spdlog::spdlog nlohmann_json::nlohmann_json)
target_include_directories(cli_tests SYSTEM PRIVATE ${SNDFILE_INCLUDE_DIR})
target_sources(cli_tests PRIVATE ../model/allocations.cpp)
gyre_manual_block(cli sequences.md 0 sequences_model)
