# All that builds Gyre, with no need for root. docs/building.md has the commands.
name: gyre
channels:
  - conda-forge
dependencies:
  - clangxx
  - cmake >=3.25
  - ninja
  - pkg-config
  - armadillo
  - cli11
  - gtest
  - howardhinnant_date
  - icu
  - libhwy
  - libonnx
  - libsndfile
  - libzip
  - nlohmann_json
  - openblas
  - openmpi
  - python 3.11.*  # for the tests
  - spdlog
  - xbyak  # leave it out on Arm
  - zlib
