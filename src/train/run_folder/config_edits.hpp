#pragma once

#include <string>
#include <vector>

#include "gyre/core/json.hpp"

namespace gyre {

struct ConfigEdit {
  /// Such as "model[1].size".
  std::string path;
  Json before;
  Json after;

  /// Whether it is `section` or lies in it.
  bool within(const std::string& section) const;
  std::string describe() const;
};

/// Where two filled-in configs differ. An object whose type changed is one edit, of its "type".
std::vector<ConfigEdit> config_edits(const Json& before, const Json& after);

/// Whether, after this edit of the filled-in `config`, the metric measures something else, even on the same targets.
bool changes_metric(const ConfigEdit& edit, const std::string& metric, const Json& config);

/// Whether a run can go on from a checkpoint after this edit, as long as its batches and its state's tensors stay.
bool can_resume_with(const ConfigEdit& edit);

}  // namespace gyre
