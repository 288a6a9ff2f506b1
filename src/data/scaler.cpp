#include "data/scaler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace gyre {
namespace {

/// Welford's running sums.
struct Statistics {
  double count = 0;
  double mean = 0;
  double squares = 0;
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  void add(double value) {
    const double step = value - mean;
    count += 1;
    mean += step / count;
    squares += step * (value - mean);
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

}  // namespace

std::string scale_option(const Options& options, const char* fallback) {
  return options.get("scale", fallback,
                     "Brings each column of numbers, input or target, to mean 0 and deviation 1, or into [0, 1], as "
                     "fitted on the training split.",
                     one_of({"none", "standard", "min_max"}));
}

void fit_scaler(Field& field, std::span<const float> rows, const std::string& method) {
  if (method == "none" || field.is_label()) return;
  std::vector<Statistics> columns(field.width());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!std::isnan(rows[i])) columns[i % columns.size()].add(rows[i]);
  }
  const bool standard = method == "standard";
  for (const Statistics& column : columns) {
    field.offset.push_back(standard || column.count == 0 ? column.mean : column.low);
    const double spread = standard ? std::sqrt(column.squares / column.count) : column.high - column.low;
    field.scale.push_back(spread >= std::numeric_limits<float>::min() ? spread : 1);
  }
}

}  // namespace gyre
