#pragma once

#include <optional>
#include <string>

#include "gyre/train/callbacks.hpp"
#include "model/file/saved_model.hpp"
#include "train/jobs/job_config.hpp"

namespace gyre {

/// Reads a config, and passes on its warnings.
JobConfig load_config(const ConfigSource& source, const Registry& registry, const Callbacks& callbacks);

/// A config's data, and its network in two graphs. The one for the model file comes first, as a dry run that checks the
/// limits; it has the state of a stream and a decoder's single step, which training must not see. Its weights share
/// their memory with those of the network for training, which have the same names.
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
