#pragma once

#include <string>

#include "gyre/train/callbacks.hpp"
#include "runtime/hardware.hpp"
#include "train/jobs/job_config.hpp"

namespace gyre {

class Cluster;

/// What `gyre train` does, without its printing.
struct TrainJob {
  ConfigSource config;
  /// By default, `runs/` plus the config's name.
  std::string out;
  ExistingRun existing = ExistingRun::refuse;
  Hardware hardware;
  bool profile = false;
  /// A trial of `gyre tune` needs a validation split, and leaves the test split alone.
  bool is_trial = false;
  /// See `Training::on_folder_ready`.
  std::function<void(const std::string&)> on_folder_ready;
};

struct TrainJobResult {
  TrainResult training;
  std::string folder;
  /// With `profile`: time per layer and op, and the schedule.
  std::string profile;
};

/// Reads the config, loads its data and builds its network (`PreparedJob`), and runs the training loop (`train`).
TrainJobResult run_train_job(const TrainJob& job, const Registry& registry, Cluster& cluster,
                             const Callbacks& callbacks);

}  // namespace gyre
