#include "train/evaluation/baseline.hpp"

#include <cmath>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/table/seasons.hpp"
#include "train/evaluation/metrics.hpp"

namespace gyre {
namespace {

Scores scores_like(const Tally& tally, bool of_labels, const Scores& model) {
  Scores result;
  for (const Metric& metric : all_metrics()) {
    const std::string name(metric.name);
    const bool applies = of_labels
                             ? metric.input == MetricInput::predicted_labels
                             : metric.input == MetricInput::predicted_numbers || metric.input == MetricInput::forecasts;
    if (applies && model.contains(name)) result[name] = (tally.*metric.compute)();
  }
  return result;
}

}  // namespace

Baselines baseline_scores(const Split& split, const Signature& signature, const Scores& scores) {
  const auto* table = dynamic_cast<const TableSplit*>(&split);
  if (table == nullptr) return {};
  const Field& field = signature.targets.at(0);
  const SeriesHistory* history = table->history();
  Tally last(field), seasonal(field);
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    const std::optional<Tensor> repeated = table->baseline(index);
    if (!repeated) return {};
    const Tensor targets = split.batch(0, index).at(field.name);
    last.add(*repeated, targets);
    if (history == nullptr) continue;
    std::vector<double> values = repeated->to_vector<double>();
    for_each_forecast(*table, index, 0, targets, [&](const ForecastTarget& target) {
      double& value = values[target.element];
      last.forecasts().add_point(value, target.value, target.scale);
      if (!std::isnan(target.seasonal_value)) value = target.seasonal_value;
      seasonal.forecasts().add_point(value, target.value, target.scale);
    });
    seasonal.add_numbers(values, targets.to_vector<double>());
  }
  return {scores_like(last, field.is_label(), scores),
          history != nullptr && history->season() > 1 ? scores_like(seasonal, false, scores) : Scores()};
}

std::string baseline_warning(const Scores& scores, const Baselines& baselines, const std::string& title) {
  for (const char* metric : {"mase", "mae", "rmse", "mse", "smape", "accuracy"}) {
    if (!baselines.last.contains(metric) || std::isnan(baselines.last.at(metric))) continue;
    const auto cost = [&](const Scores& of) { return as_cost(metric, of.at(metric)); };
    const bool by_season = !baselines.seasonal.empty() && cost(baselines.seasonal) < cost(baselines.last);
    const Scores& best = by_season ? baselines.seasonal : baselines.last;
    // Rounding alone is no loss.
    if (cost(scores) <= cost(best) + 1e-5 * std::abs(cost(best))) return {};
    return message("the model loses to its baseline on ", title, ": its ", metric, " is ", scores.at(metric),
                   ", and that of repeating the last ", by_season ? "season" : "value", " is ", best.at(metric));
  }
  return {};
}

std::string unscaled_series_warning(const Split& split) {
  const TableSplit* table = forecast_split(split);
  if (table == nullptr) return {};
  const SeriesHistory& history = *table->history();
  std::set<std::size_t> unscaled;
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    for (const TableWindow& window : table->windows_in(index)) {
      for (std::size_t target = 0; target < history.targets().size(); ++target) {
        if (std::isnan(history.error_scale(window.run->series, target))) unscaled.insert(window.run->series);
      }
    }
  }
  if (unscaled.empty()) return {};
  return message("mase leaves out ", unscaled.size(), " series whose past never changes over a season of ",
                 history.season(), history.season() == 1 ? " row" : " rows", "; the first is ",
                 in_quotes(history.data().table.series[*unscaled.begin()].name));
}

}  // namespace gyre
