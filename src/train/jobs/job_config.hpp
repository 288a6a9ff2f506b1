#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gyre/train/train_options.hpp"
#include "layers/network/network.hpp"
#include "train/jobs/initial_weights.hpp"

namespace gyre {

struct ConfigSource {
  std::string file;
  /// Each is PATH=VALUE.
  std::vector<std::string> overrides;
  /// If given, it replaces the config's "data_dir".
  std::string data_dir;
};

/// A whole config.
struct JobConfig {
  /// The registry must outlive this.
  JobConfig(const Options& options, const Registry& registry);

  /// Reads a file and checks all that can be checked without the data. `data_dir` is then absolute.
  static JobConfig load(const ConfigSource& source, const Registry& registry);

  /// With every default filled in, and without "data_dir", which holds only on this machine, or "search".
  Json filled() const;

  Options root;
  std::uint64_t seed;
  std::string data_dir;
  Options data;
  NetworkConfig network;
  Options train;
  TrainOptions settings;
  InitialWeights init;
};

/// Declares every option of a config, for the schema.
void declare_config(const Options& options, const Registry& registry);

}  // namespace gyre
