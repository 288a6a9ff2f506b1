#include "train/evaluation/forecast_tally.hpp"

#include <cmath>

#include "core/messages/message.hpp"

namespace gyre {

void ForecastTally::add_point(double predicted, double target, double scale) {
  const double error = std::abs(predicted - target);
  ++sums_[points];
  sums_[errors] += error;
  if (error != 0) sums_[relative_errors] += error / (std::abs(predicted) + std::abs(target));
  if (std::isnan(scale)) return;
  ++sums_[scaled_points];
  sums_[scaled_errors] += error / scale;
}

void ForecastTally::add_crps(const PredictionForm& form, std::span<const double> values, double target) {
  ++sums_[distributions];
  sums_[ranked_scores] += form.crps(values, target);
}

void ForecastTally::add_coverage(const PredictionForm& form, std::span<const double> values, double target) {
  const auto levels = form.interval();
  if (!levels) return;
  ++sums_[intervals];
  if (form.quantile(values, levels->first) <= target && target <= form.quantile(values, levels->second))
    ++sums_[covered];
}

const TableSplit* forecast_split(const Split& split) {
  const auto* table = dynamic_cast<const TableSplit*>(&split);
  return table != nullptr && table->history() != nullptr ? table : nullptr;
}

void for_each_forecast(const TableSplit& split, std::int64_t index, std::int64_t first, const Tensor& targets,
                       const std::function<void(const ForecastTarget&)>& visit) {
  const SeriesHistory& history = *split.history();
  const std::vector<TableWindow> windows = split.windows_in(index);
  const std::vector<double> values = targets.to_vector<double>();
  const bool per_step = targets.shape().size() == 3;
  const auto examples = static_cast<std::size_t>(targets.shape()[per_step ? 1 : 0]);
  const auto width = static_cast<std::size_t>(targets.shape().back());
  const std::size_t columns = history.targets().size();
  for (std::size_t line = 0; line * width < values.size(); ++line) {
    const TableWindow& window = windows.at(first + line % examples);
    const std::int64_t last =
        window.begin + (per_step ? static_cast<std::int64_t>(line / examples) : window.length - 1);
    for (std::size_t column = 0; column < columns; ++column) {
      const double scale = history.error_scale(window.run->series, column);
      for (std::int64_t ahead = 1; ahead <= history.horizon(); ++ahead) {
        const std::size_t element = line * width + (ahead - 1) * columns + column;
        if (std::isnan(values[element])) continue;
        // In the targets' type, so that a series which repeats itself has no error.
        const double seasonal = history.seasonal_value(*window.run, column, last, ahead);
        visit({element,
               {window.run, last, column},
               ahead,
               values[element],
               scale,
               targets.dtype() == float32 ? static_cast<float>(seasonal) : seasonal});
      }
    }
  }
}

PredictedBlocks::PredictedBlocks(const PredictionForm& form, const Tensor& output, const Tensor& targets,
                                 std::int64_t width)
    : output_(output.to_vector<double>()), width_(width), values_(form.blocks()) {
  if (output.size() != targets.size() * form.blocks() || output.shape().back() != width * form.blocks())
    fail<InputError>("The model predicts ", output.shape(), ", which does not suit its loss and ", targets.shape());
}

std::span<const double> PredictedBlocks::at(std::size_t element) {
  for (std::size_t block = 0; block < values_.size(); ++block)
    values_[block] = output_[(element / width_ * values_.size() + block) * width_ + element % width_];
  return values_;
}

}  // namespace gyre
