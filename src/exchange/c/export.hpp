#pragma once

#include <string>

#include "model/file/saved_model.hpp"

namespace gyre {

struct CExportOptions {
  /// Gives a model that was trained on windows a step function too.
  bool stream = false;
  /// The length of the window; 0 for that of the training data.
  std::int64_t steps = 0;
};

/// Writes `path`, which ends in ".c", and its header. Returns a report of the functions and the memory that they need.
std::string export_c(const SavedModel& model, const std::string& path, const CExportOptions& options = {});

}  // namespace gyre
