#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"
#include "model/file/saved_model.hpp"
#include "train/loop/training_step.hpp"

namespace gyre {

/// All that a run is made of, whether it came from a config or from C++.
struct Training {
  const Network& network;
  /// The test side, in the network's graph or in one of its own. Its config is the run's.
  const SavedModel& model;
  const Dataset& data;
  const TrainOptions& settings;
  Cluster& cluster;
  const Callbacks& callbacks;
  StepOptions step;
  /// Empty to write no files.
  std::string folder;
  ExistingRun existing = ExistingRun::refuse;
  /// For the folder's config.json alone. Empty without a config.
  std::string data_dir;
  /// Gives an earlier build's config the defaults of the options that came after it. May be empty.
  std::function<Json(const Json&)> complete_config;
  /// Where `model` has float64 fields, the same without them. Its weights are not read.
  const SavedModel* float32_model = nullptr;
  /// Called on rank 0 with the folder, once it is locked and the run can no longer be refused. May be empty.
  std::function<void(const std::string&)> on_folder_ready;
};

/// The metrics that validation measures. Throws for settings that do not suit the model or the data.
std::vector<std::string> chosen_metrics(const TrainOptions& settings, const SavedModel& model, const Dataset& data);

/// Leaves the best weights in the network. `functions` receives those of the step, for a profile.
TrainResult train(const Training& training, std::vector<Function>* functions = nullptr);

}  // namespace gyre
