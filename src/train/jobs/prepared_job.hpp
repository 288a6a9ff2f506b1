#pragma once

#include <optional>
#include <string>

#include "gyre/train/callbacks.hpp"
#include "model/file/saved_model.hpp"
#include "train/jobs/job_config.hpp"

namespace gyre {

/// Reads a config, and passes on its warnings.
JobConfig load_config(const ConfigSource& source, const Registry& registry, const Callbacks& callbacks);

/// A config's data, its network for the model file, and the same network built again for training.
struct PreparedJob {
  /// `resumed` is the checksum of the data of the checkpoint that training goes on from, if any. With it, no weights
  /// are read from files, as the checkpoint will replace them.
  PreparedJob(const JobConfig& config, const Registry& registry, const Callbacks& callbacks,
              const std::string& resumed = {});

  Dataset data;
  SavedModel model;
  std::optional<SavedModel> float32_model;
  Graph graph;
  Network network;
};

}  // namespace gyre
