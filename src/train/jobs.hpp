#pragma once

#include <string>

#include "gyre/model/decoding.hpp"
#include "gyre/train/callbacks.hpp"
#include "gyre/train/train_options.hpp"
#include "runtime/hardware.hpp"
#include "train/run_config.hpp"

// What the commands `train`, `check` and `eval` do, without their printing.
namespace gyre {

class Cluster;

struct TrainJob {
  ConfigSource config;
  /// By default, `runs/` plus the config's name.
  std::string out;
  ExistingRun existing = ExistingRun::refuse;
  Hardware hardware;
  bool profile = false;
};

struct TrainJobResult {
  TrainResult training;
  std::string folder;
  /// With `profile`: time per layer and op, and the schedule.
  std::string profile;
};

TrainJobResult run_train_job(const TrainJob& job, const Registry& registry, Cluster& cluster,
                             const Callbacks& callbacks);

/// Checks the config, the data and the hardware that training would use, and describes them with a table of layers.
std::string run_check_job(const ConfigSource& source, const Registry& registry, const Callbacks& callbacks,
                          const Hardware& hardware = {});

struct EvalJob {
  /// A run folder or a model file.
  std::string model;
  /// Without a file, `split` of the data that the model's config names.
  std::string file;
  std::string split;
  std::string data_dir;
  DecodeOptions decoding;
  Hardware hardware;
};

/// One JSON object.
std::string run_eval_job(const EvalJob& job, const Registry& registry, const Callbacks& callbacks);

}  // namespace gyre
