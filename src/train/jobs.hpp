#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gyre/train/callbacks.hpp"

// What the commands `train`, `check`, `eval` and `report` do, without their printing.
namespace gyre {

class Cluster;
class Registry;

struct ConfigSource {
  std::filesystem::path file;
  /// Each is PATH=VALUE.
  std::vector<std::string> overrides;
  /// Where the config's relative paths start; by default, its folder.
  std::optional<std::filesystem::path> data_dir;
};

enum class ExistingRun : std::uint8_t { refuse, resume, overwrite };

struct TrainJob {
  ConfigSource config;
  /// By default, `runs/` plus the config's name.
  std::filesystem::path out;
  ExistingRun existing = ExistingRun::refuse;
  int threads = 0;
  bool profile = false;
  /// Null for a single process.
  Cluster* cluster = nullptr;
};

struct TrainJobResult {
  TrainingResult training;
  std::filesystem::path folder;
  /// With `profile`: time per layer and op, and the schedule.
  std::string profile;
};

TrainJobResult run_train_job(const TrainJob& job, const Registry& registry, const Callbacks& callbacks);

/// Checks the config and the data, and describes them with a table of layers.
std::string run_check_job(const ConfigSource& config, const Registry& registry, const Callbacks& callbacks);

struct EvalJob {
  /// A run folder or a model file.
  std::filesystem::path model;
  /// Without a file, `split` of the data that the model's config names.
  std::optional<std::filesystem::path> file;
  std::string split;
  std::optional<std::filesystem::path> data_dir;
  int threads = 0;
};

/// One JSON object.
std::string run_eval_job(const EvalJob& job, const Registry& registry, const Callbacks& callbacks);

struct RunComparison {
  std::string text;
  std::string html;
};

RunComparison compare_runs(const std::vector<std::filesystem::path>& folders);

}  // namespace gyre
