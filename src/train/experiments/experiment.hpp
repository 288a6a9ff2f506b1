#pragma once

#include <filesystem>
#include <string>

#include "runtime/hardware.hpp"
#include "train/jobs/job_config.hpp"

namespace gyre {

/// What `tune` and `backtest` share: both train one config several times, into run folders within `out`.
struct Experiment {
  ConfigSource config;
  /// By default, `runs/` plus the config's name and the command's.
  std::string out;
  ExistingRun existing = ExistingRun::refuse;
  Hardware hardware;

  std::string folder(const std::string& command) const {
    return out.empty() ? "runs/" + std::filesystem::path(config.file).stem().string() + '_' + command : out;
  }
};

}  // namespace gyre
