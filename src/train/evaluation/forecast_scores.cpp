#include "train/evaluation/forecast_scores.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "train/saved_network.hpp"

namespace gyre {
namespace {

/// What the model and the two baselines give for one target.
struct Forecasted {
  double point = 0;
  /// The target's number from each block of the output. Empty without a distribution.
  std::span<const double> blocks;
  double last = 0;
  /// The last value, where the past has no whole season.
  double seasonal = 0;
};

/// Runs a model through the batches of a split that are `wanted`, and visits each target. Streams need all batches.
void run_forecasts(const SavedModel& model, const TableSplit& split, const Hardware& hardware,
                   const std::function<bool(std::int64_t)>& wanted,
                   const std::function<void(const ForecastTarget&, const Forecasted&)>& visit) {
  const bool streams = model.signature.carry_state;
  const Field& field = model.signature.targets[0];
  const PredictionForm form(model.config, 0);
  const Function function = compile(expressions_of(model.inputs),
                                    std::vector{checked_prediction(model, model.outputs[0]), model.outputs[0].value},
                                    hardware.options(streams ? model.state : Updates()));
  for (const Update& update : model.state) update.variable.reset();
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    if (!streams && !wanted(index)) continue;
    const Batch batch = split.batch(0, index);
    const Tensor& targets = batch.at(field.name);
    const std::vector<Tensor> results = function.call(arguments_of(batch, model.inputs));
    const std::vector<double> points = results[0].to_vector<double>();
    const std::vector<double> repeated = split.baseline(index).value_or(Tensor()).to_vector<double>();
    std::optional<PredictedBlocks> blocks;
    if (form.is_distribution()) blocks.emplace(form, results[1], targets, field.width());
    for_each_forecast(split, index, 0, targets, [&](const ForecastTarget& target) {
      const double last = repeated[target.element];
      visit(target, {points[target.element], blocks ? blocks->at(target.element) : std::span<const double>(), last,
                     std::isnan(target.seasonal_value) ? last : target.seasonal_value});
    });
  }
  for (const Update& update : model.state) update.variable.reset();
}

/// The sums of one target, or of all those of a part.
struct PartTallies {
  ForecastTally model, last, seasonal;
  ForecastOrigin latest, worst;
  double worst_error = -1;

  PartTallies() = default;
  PartTallies(const ForecastTarget& target, const Forecasted& given, const PredictionForm& form)
      : latest(target.origin),
        worst(target.origin),
        worst_error(std::abs(given.point - target.value) / (std::isnan(target.scale) ? 1 : target.scale)) {
    model.add_point(given.point, target.value, target.scale);
    last.add_point(given.last, target.value, target.scale);
    seasonal.add_point(given.seasonal, target.value, target.scale);
    if (given.blocks.empty()) return;
    model.add_crps(form, given.blocks, target.value);
    model.add_coverage(form, given.blocks, target.value);
  }

  void add(const PartTallies& other) {
    model.add(other.model);
    last.add(other.last);
    seasonal.add(other.seasonal);
    if (latest.run == nullptr || other.latest.row > latest.row) latest = other.latest;
    if (worst.run != nullptr && !(other.worst_error > worst_error)) return;
    worst = other.worst;
    worst_error = other.worst_error;
  }

  ForecastPart part(std::string name, const PredictionForm& form, bool has_season) const {
    const auto scores_of = [](const ForecastTally& tally) {
      return Scores{{"mae", tally.mae()}, {"smape", tally.smape()}, {"mase", tally.mase()}};
    };
    ForecastPart result{
        std::move(name), scores_of(model), scores_of(last), has_season ? scores_of(seasonal) : Scores(), latest, worst};
    result.model["count"] = model.count();
    if (form.is_distribution()) result.model["crps"] = model.crps();
    if (form.interval()) result.model["coverage"] = model.coverage();
    return result;
  }
};

}  // namespace

bool is_forecast(const SavedModel& model, const Split& split) {
  return forecast_split(split) != nullptr && checked_prediction(model, model.outputs.at(0)).defined();
}

ForecastBreakdown forecast_breakdown(const SavedModel& model, const Split& split, const Hardware& hardware) {
  const TableSplit& table = *forecast_split(split);
  const SeriesHistory& history = *table.history();
  const std::vector<DataTable::Series>& series = history.data().table.series;
  const PredictionForm form(model.config, 0);
  std::vector<PartTallies> by_series(series.size()), by_ahead(history.horizon()), by_column(history.targets().size());
  run_forecasts(
      model, table, hardware, [](std::int64_t /*index*/) { return true; },
      [&](const ForecastTarget& target, const Forecasted& given) {
        const PartTallies one(target, given, form);
        by_series[target.origin.run->series].add(one);
        by_ahead[target.ahead - 1].add(one);
        by_column[target.origin.column].add(one);
      });
  const bool has_season = history.season() > 1;
  ForecastBreakdown breakdown;
  PartTallies whole;
  for (std::size_t i = 0; i < series.size(); ++i) {
    if (by_series[i].model.count() == 0) continue;
    whole.add(by_series[i]);
    breakdown.by_series.push_back(by_series[i].part(series[i].name, form, has_season));
  }
  breakdown.whole = whole.part({}, form, has_season);
  for (std::size_t i = 0; i < by_ahead.size(); ++i)
    breakdown.by_ahead.push_back(by_ahead[i].part(std::to_string(i + 1), form, has_season));
  for (std::size_t i = 0; i < by_column.size(); ++i)
    breakdown.by_column.push_back(by_column[i].part(history.targets()[i], form, has_season));
  return breakdown;
}

std::vector<ForecastTrack> forecast_tracks(const SavedModel& model, const Split& split,
                                           const std::vector<ForecastOrigin>& origins, std::int64_t reach,
                                           const Hardware& hardware) {
  const TableSplit& table = *forecast_split(split);
  const std::int64_t horizon = table.history()->horizon();
  const PredictionForm form(model.config, 0);
  const auto levels = form.interval();
  const auto is_on_track = [&](const ForecastOrigin& origin, const PreparedTable::Run* run, std::int64_t row) {
    return run == origin.run && (row - origin.row) % horizon == 0 && std::abs(row - origin.row) <= reach * horizon;
  };
  const auto is_wanted = [&](std::int64_t index) {
    return std::ranges::any_of(table.windows_in(index), [&](const TableWindow& window) {
      return std::ranges::any_of(origins, [&](const ForecastOrigin& origin) {
        return is_on_track(origin, window.run, window.begin + window.length - 1);
      });
    });
  };
  std::vector<ForecastTrack> tracks(origins.size());
  run_forecasts(model, table, hardware, is_wanted, [&](const ForecastTarget& target, const Forecasted& given) {
    const ForecastOrigin& own = target.origin;
    for (std::size_t i = 0; i < origins.size(); ++i) {
      if (own.column != origins[i].column || !is_on_track(origins[i], own.run, own.row)) continue;
      constexpr double none = std::numeric_limits<double>::quiet_NaN();
      tracks[i][own.row + target.ahead] = {given.point, levels ? form.quantile(given.blocks, levels->first) : none,
                                           levels ? form.quantile(given.blocks, levels->second) : none, given.seasonal};
    }
  });
  return tracks;
}

}  // namespace gyre
