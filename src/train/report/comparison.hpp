#pragma once

#include <string>
#include <vector>

namespace gyre {

struct RunComparison {
  std::string text;
  /// The same table, and the runs' curves.
  std::string html;
};

/// Ranks runs by their validation scores, and sets all their best scores side by side. Runs that differ only in their
/// seed share a column, with the mean and the sample standard deviation.
RunComparison compare_runs(const std::vector<std::string>& folders);

}  // namespace gyre
