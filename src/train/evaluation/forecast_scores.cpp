#include "train/evaluation/forecast_scores.hpp"

#include <algorithm>
#include <cmath>

#include "data/table/seasons.hpp"
#include "train/evaluation/forecast_tally.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

/// Runs a model through the batches of a split, in order.
class ForecastRunner {
 public:
  struct Result {
    Tensor targets;
    std::vector<double> points;
    /// Empty without a distribution.
    std::optional<PredictedBlocks> blocks;
  };

  ForecastRunner(const SavedModel& model, const Hardware& hardware)
      : form(model.config, 0),
        model_(model),
        function_(compile(expressions_of(model.inputs),
                          std::vector{checked_prediction(model, model.outputs[0]), model.outputs[0].value},
                          hardware.options(model.signature.carry_state ? model.state : Updates()))) {
    reset();
  }
  ForecastRunner(const ForecastRunner&) = delete;
  ForecastRunner& operator=(const ForecastRunner&) = delete;
  ~ForecastRunner() { reset(); }

  Result run(const Batch& batch) const {
    const Field& field = model_.signature.targets[0];
    const std::vector<Tensor> results = function_.call(arguments_of(batch, model_.inputs));
    Result result{batch.at(field.name), results[0].to_vector<double>()};
    if (form.is_distribution()) result.blocks.emplace(form, results[1], result.targets, field.width());
    return result;
  }

  const PredictionForm form;

 private:
  void reset() const {
    for (const Update& update : model_.state) update.variable.reset();
  }

  const SavedModel& model_;
  Function function_;
};

struct PartTallies {
  ForecastTally model, last, seasonal;
  std::int64_t last_example = 0;

  ForecastPart part(std::string name, const PredictionForm& form, bool has_season) const {
    const auto scores_of = [](const ForecastTally& tally) {
      return Scores{{"mae", tally.mae()}, {"smape", tally.smape()}, {"mase", tally.mase()}};
    };
    ForecastPart result{
        std::move(name), {}, scores_of(model), scores_of(last), has_season ? scores_of(seasonal) : Scores(),
        last_example};
    result.model["count"] = model.count();
    if (form.is_distribution()) result.model["crps"] = model.crps();
    if (form.interval()) result.model["coverage"] = model.coverage();
    return result;
  }
};

/// `line` is the position of the forecast's first number among the batch's targets.
ForecastView view_of(const SeriesHistory& history, const TableWindow& window, std::size_t target, std::size_t line,
                     ForecastRunner::Result& result, const PredictionForm& form, const std::vector<double>& repeated) {
  const std::int64_t last = window.begin + window.length - 1;
  const std::int64_t shown = std::max({3 * history.horizon(), 2 * history.season(), std::int64_t{24}});
  ForecastView view;
  for (std::int64_t row = std::max(window.run->begin, last + 1 - shown); row <= last + history.horizon(); ++row) {
    view.times.push_back(row_time(history.data(), *window.run, row));
    (row <= last ? view.history : view.actual).push_back(history.value(target, row));
  }
  const auto levels = form.interval();
  if (levels) view.nominal_coverage = levels->second - levels->first;
  for (std::int64_t ahead = 1; ahead <= history.horizon(); ++ahead) {
    const std::size_t element = line + (ahead - 1) * history.targets().size() + target;
    view.forecast.push_back(result.points[element]);
    const double seasonal = history.seasonal_value(*window.run, target, last, ahead);
    view.baseline.push_back(std::isnan(seasonal) ? repeated[element] : seasonal);
    if (!levels || !result.blocks) continue;
    view.lower.push_back(form.quantile(result.blocks->at(element), levels->first));
    view.upper.push_back(form.quantile(result.blocks->at(element), levels->second));
  }
  return view;
}

}  // namespace

bool is_forecast(const SavedModel& model, const Split& split) {
  return forecast_split(split) != nullptr && checked_prediction(model, model.outputs.at(0)).defined();
}

ForecastBreakdown forecast_breakdown(const SavedModel& model, const Split& split, const Hardware& hardware) {
  const TableSplit& table = *forecast_split(split);
  const SeriesHistory& history = *table.history();
  const std::vector<DataTable::Series>& series = history.data().table.series;
  const ForecastRunner runner(model, hardware);
  std::vector<PartTallies> by_series(series.size()), by_ahead(history.horizon());
  std::int64_t first_example = 0;
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    ForecastRunner::Result result = runner.run(split.batch(0, index));
    const std::vector<double> repeated = table.baseline(index).value_or(Tensor()).to_vector<double>();
    for_each_forecast(table, index, 0, result.targets, [&](const ForecastTarget& target) {
      const double last = repeated[target.element];
      for (PartTallies* part : {&by_series[target.series], &by_ahead[target.ahead - 1]}) {
        part->last_example = std::max(part->last_example, first_example + static_cast<std::int64_t>(target.example));
        part->model.add_point(result.points[target.element], target.value, target.scale);
        part->last.add_point(last, target.value, target.scale);
        part->seasonal.add_point(std::isnan(target.seasonal_value) ? last : target.seasonal_value, target.value,
                                 target.scale);
        if (!result.blocks) continue;
        part->model.add_crps(runner.form, result.blocks->at(target.element), target.value);
        part->model.add_coverage(runner.form, result.blocks->at(target.element), target.value);
      }
    });
    // Streams go on in the next batch.
    if (!model.signature.carry_state) first_example += result.targets.shape()[0];
  }
  ForecastBreakdown breakdown;
  for (std::size_t i = 0; i < series.size(); ++i) {
    if (by_series[i].model.count() == 0) continue;
    breakdown.by_series.push_back(by_series[i].part(series[i].name, runner.form, history.season() > 1));
    breakdown.by_series.back().keys = series[i].keys;
  }
  for (std::size_t i = 0; i < by_ahead.size(); ++i)
    breakdown.by_ahead.push_back(by_ahead[i].part(std::to_string(i + 1), runner.form, history.season() > 1));
  return breakdown;
}

std::vector<ForecastView> forecast_views(const SavedModel& model, const Split& split,
                                         const std::vector<std::int64_t>& examples, std::size_t target,
                                         const Hardware& hardware) {
  const TableSplit& table = *forecast_split(split);
  const ForecastRunner runner(model, hardware);
  const bool streams = model.signature.carry_state;
  const auto width = static_cast<std::size_t>(model.signature.targets[0].width());
  std::vector<ForecastView> views(examples.size());
  std::int64_t first_example = 0;
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    const std::vector<TableWindow> windows = table.windows_in(index);
    std::optional<ForecastRunner::Result> result;
    if (streams) result = runner.run(split.batch(0, index));
    for (std::size_t i = 0; i < examples.size(); ++i) {
      const std::int64_t row = examples[i] - first_example;
      if (row < 0 || row >= std::ssize(windows) || windows[row].length == 0) continue;
      if (!result) result = runner.run(split.batch(0, index));
      const std::size_t line = streams ? (windows[row].length - 1) * windows.size() + row : row;
      views[i] = view_of(*table.history(), windows[row], target, line * width, *result, runner.form,
                         table.baseline(index).value_or(Tensor()).to_vector<double>());
    }
    if (!streams) first_example += std::ssize(windows);
  }
  return views;
}

}  // namespace gyre
