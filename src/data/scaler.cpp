#include "data/scaler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/messages/message.hpp"
#include "core/signature/float64_fields.hpp"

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

  double deviation() const { return std::sqrt(squares / count); }
};

/// Of each column, with its values rounded to `Held`.
template <class Held, class T>
std::vector<Statistics> statistics_of(const Field& field, std::span<const T> rows) {
  std::vector<Statistics> columns(field.width());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!std::isnan(rows[i])) columns[i % columns.size()].add(static_cast<Held>(rows[i]));
  }
  return columns;
}

void set_scaler(Field& field, const std::vector<Statistics>& columns, const std::string& method) {
  const bool standard = method == "standard";
  field.offset = field.scale = {};
  for (const Statistics& column : columns) {
    field.offset.push_back(standard || column.count == 0 ? column.mean : column.low);
    const double spread = standard ? column.deviation() : column.high - column.low;
    field.scale.push_back(spread >= std::numeric_limits<float>::min() ? spread : 1);
  }
}

}  // namespace

std::string scale_option(const Options& options, const char* fallback) {
  return options.get("scale", fallback,
                     "Brings each column of numbers, input or target, to mean 0 and deviation 1, or into [0, 1], as "
                     "fitted on the training split.",
                     one_of({"none", "standard", "min_max"}));
}

void fit_scaler(Field& field, std::span<const float> rows, const std::string& method) {
  if (method == "none" || field.is_label()) return;
  set_scaler(field, statistics_of<float>(field, rows), method);
}

void fit_scaler(Field& field, std::span<const double> rows, const std::string& method, bool allows_float64,
                const DataContext& context) {
  if (field.is_label()) return;
  const bool scales = method != "none";
  if (scales) {
    set_scaler(field, statistics_of<float>(field, rows), method);
    if (!needs_float64(field)) return;
  }
  const std::vector<Statistics> columns = statistics_of<double>(field, rows);
  if (scales && allows_float64) return set_scaler(field, columns, method);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Statistics& column = columns[i];
    // Less than this is the rounding of a constant that was computed.
    const bool varies = column.high - column.low > 1e-14 * std::abs(column.mean);
    if (!varies || !is_far_from_zero(column.mean, column.deviation())) continue;
    context.warn(message(float32_loss(column_title(field, i), column.mean, column.deviation()),
                         ", so the model and its scores miss what is finer; ",
                         scales ? "subtract a constant from it, or start a new run with gyre train"
                                : R"(set the data's "scale" to "standard")"));
    return;
  }
}

}  // namespace gyre
