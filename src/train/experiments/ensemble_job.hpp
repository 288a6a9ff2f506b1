#pragma once

#include <string>
#include <vector>

#include "gyre/layers/registry.hpp"
#include "gyre/train/callbacks.hpp"
#include "runtime/hardware.hpp"

namespace gyre {

/// What `gyre ensemble` does, without its printing.
struct EnsembleJob {
  /// Run folders or model files.
  std::vector<std::string> members;
  /// The model file to write.
  std::string output;
  /// Where the first member's data now is. It is read only to choose a threshold, or to calibrate quantiles.
  std::string data_dir;
  Hardware hardware;
};

void run_ensemble_job(const EnsembleJob& job, const Registry& registry, const Callbacks& callbacks);

}  // namespace gyre
