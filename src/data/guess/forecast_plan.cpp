// The rules were chosen on the validation splits of the collections that docs/forecasting.md lists.

#include "data/guess/forecast_plan.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "core/signature/series_details.hpp"
#include "data/table_split.hpp"

namespace gyre {
namespace {

constexpr std::int64_t longest_window = 1024;
/// In an epoch.
constexpr std::int64_t most_windows = 400'000;
/// To validate on. The ends of a 95% interval rest on one target in forty.
constexpr std::int64_t enough_targets = 100;

/// Adds a layer, or a line of one, to a model's list.
void add_layer(std::vector<Draft::Entry>& layers, Json layer, std::string comment = {}) {
  layers.push_back({"", std::move(layer), std::move(comment)});
}

}  // namespace

std::optional<Draft> ForecastPlan::probe(const Draft& draft, const Json& given) {
  const Json data = draft.to_json();
  const Json* horizon = data.find("horizon");
  const Json* streams = data.find("carry_state");
  if (data.at("type") != Json("csv") || horizon == nullptr || (streams != nullptr && *streams == Json(true))) return {};
  Draft result = draft;
  if (given.find("steps") == nullptr) {
    const Json* least = given.find("min_steps");
    const bool has_known = data.find("known") != nullptr && horizon->is_integer();
    result.set({"steps",
                std::max(has_known ? horizon->as_integer() : 1,
                         least != nullptr && least->is_integer() ? least->as_integer() : 1),
                ""});
  }
  if (given.find("split") == nullptr) result.set({"split", Json(), ""});
  return result;
}

std::optional<ForecastPlan> ForecastPlan::of(const Dataset& probed, const Json& given) {
  const auto* table = dynamic_cast<const TableSplit*>(probed.train.get());
  if (table == nullptr || table->history() == nullptr) return {};
  ForecastPlan plan(*table->history(), given);
  const bool is_plain = plan.survey_.count == 1 && plan.horizon_ == 1 && plan.season_ == 1 &&
                        plan.survey_.drift < 0.5 && plan.embedded_.empty() && probed.signature.inputs.size() == 1;
  return is_plain ? std::nullopt : std::optional(std::move(plan));
}

ForecastPlan::ForecastPlan(const SeriesHistory& history, Json given)
    : survey_(history), given_(std::move(given)), horizon_(history.horizon()), stated_season_(history.season()) {
  const bool has_room = 2 * stated_season_ <= survey_.median_length;
  const bool is_too_short_to_tell = 4 * stated_season_ > survey_.median_length || stated_season_ > 400;
  if (is_given("season") || survey_.repeats_after(stated_season_) || (has_room && is_too_short_to_tell)) {
    season_ = stated_season_;
  } else {
    season_ = survey_.find_season();
  }
  choose_window();
  constexpr std::size_t most_channels = 16;
  for (const ColumnFit& column : history.data().fit.columns) {
    if (column.values.size() > most_channels && !is_given("embed")) embedded_.push_back(column.name);
  }
}

void ForecastPlan::choose_window() {
  const std::int64_t length = survey_.median_length;
  // Many series give enough forecasts from one origin each.
  const std::int64_t origins = survey_.count >= enough_targets ? 1 : std::max<std::int64_t>(length / 10, 1);
  held_out_ = horizon_ - 1 + origins;
  if (is_given("split") || is_given("valid") || length - held_out_ - horizon_ < 2) held_out_ = 0;
  const std::int64_t room = std::max<std::int64_t>(length - held_out_ - horizon_, 1);

  const bool is_day = season_ == 24 || season_ == 48 || season_ == 96;
  cycle_ = is_day && 3 * 7 * season_ <= room ? 7 * season_ : season_;
  const std::int64_t wanted = std::max({2 * cycle_, 4 * season_, 3 * horizon_, std::int64_t{12}});
  // A window must leave a series enough others, unless there are many series.
  constexpr std::int64_t many_series = 30;
  const std::int64_t roomy = std::max<std::int64_t>(2 * room / 3, 1);
  steps_ = std::min({wanted, std::max(longest_window, cycle_), survey_.count >= many_series ? room : roomy});
  if (season_ <= room) steps_ = std::max<std::int64_t>(steps_ / season_, 1) * season_;
  if (is_given("known")) steps_ = std::max(steps_, horizon_);
  if (const Json* steps = given_.find("steps"); steps != nullptr && steps->is_integer()) steps_ = steps->as_integer();
  if (const Json* least = given_.find("min_steps"); least != nullptr && least->is_integer() && !is_given("steps"))
    steps_ = std::max(steps_, least->as_integer());
  if (survey_.shortest - held_out_ - horizon_ >= steps_ && (steps_ <= roomy || is_given("steps"))) return;
  min_steps_ = std::clamp<std::int64_t>(survey_.shortest - held_out_, 2, std::max<std::int64_t>(steps_ / 2, 2));
  if (min_steps_ >= steps_) min_steps_ = 0;
}

Draft::Entry ForecastPlan::transform() const {
  const bool differ = survey_.size_ratio > 10;
  const bool holds_zeros = survey_.least == 0 || survey_.are_whole;
  if (survey_.least < 0 || (holds_zeros && survey_.usual_size < 1) || (!differ && survey_.growth_of_changes < 0.15))
    return {"transform", Json(), ""};
  return {"transform", holds_zeros ? "log1p" : "log",
          message(differ ? "the series differ in size" : "changes grow with the level",
                  holds_zeros ? ", and no value is negative" : ", and all values are positive")};
}

Draft::Entry ForecastPlan::split() const {
  Json split{{"valid", -held_out_}};
  if (!survey_.end_together) split["by"] = "rows";
  return {"split", held_out_ > 0 ? split : Json(), message("the last ", held_out_, " rows choose the best weights")};
}

void ForecastPlan::amend(Draft& draft) const {
  const auto choose = [&](const Draft::Entry& entry) {
    if (!is_given(entry.key.c_str())) draft.set(entry);
  };
  if (season_ > 1) {
    choose({"season", season_, season_ == stated_season_ ? "from the dates" : "the values repeat after so many rows"});
  }
  const std::string span = cycle_ > season_ && steps_ >= cycle_ ? ": long enough to show a weekly pattern"
                           : season_ > 1 && steps_ % season_ == 0
                               ? ": whole seasons, as far as the series' lengths allow"
                               : ": three horizons, as far as the series' lengths allow";
  choose({"steps", steps_, "the rows in a window" + span});
  if (min_steps_ > 0)
    choose({"min_steps", min_steps_,
            message("shorter windows are padded, as a series has only ", survey_.shortest, " rows")});
  choose(transform());
  if (!embedded_.empty()) choose({"embed", embedded_, "too many values for a channel each"});
  choose(split());
  if (held_out_ == 0 && !is_given("split") && !is_given("valid")) {
    draft.warnings.push_back(message("series of ", survey_.median_length, " rows are too short to spare a horizon for ",
                                     "validation, so nothing will show how good the forecasts are"));
  }
  const std::int64_t windows =
      std::max(survey_.total_length - survey_.count * (held_out_ + horizon_ + (min_steps_ > 0 ? min_steps_ : steps_)),
               survey_.count);
  std::int64_t stride = (windows + most_windows - 1) / most_windows;
  // Or training would see only some of the season's phases.
  while (std::gcd(stride, cycle_) > 1) ++stride;
  if (stride > 1) choose({"stride", stride, "neighbouring windows are much alike, and there are plenty"});
  if (windows >= 20'000) choose({"batch_size", 128, ""});
}

std::vector<Draft::Entry> ForecastPlan::inner_layers(const Signature& signature, bool by_column) const {
  std::vector<Draft::Entry> layers;
  std::vector<std::string> per_step{"input"}, per_window{"rnn", "recent"};
  std::int64_t width = by_column ? 1 : signature.inputs[0].width();
  for (std::size_t i = 1; i < signature.inputs.size(); ++i) {
    constexpr std::int64_t size = 8;
    const Field& field = signature.inputs[i];
    const std::string& name = (field.per_step() ? per_step : per_window).emplace_back(message("category_", i));
    if (field.per_step()) width += size;
    add_layer(layers,
              {{"type", "embedding"},
               {"name", name},
               {"inputs", std::vector{message("input_", i + 1)}},
               {"size", size},
               {"padding_index", 0}},
              message("a learned vector for each ", Json(field.name).dump()));
  }
  const std::vector<std::string> rows{per_step.size() > 1 ? "rows" : "input"};
  if (per_step.size() > 1) add_layer(layers, {{"type", "concatenate"}, {"name", rows[0]}, {"inputs", per_step}});

  constexpr std::int64_t most_segments = 24, most_joined = 1024;
  const std::int64_t segment = season_ > 1 && 2 * season_ <= steps_ && steps_ <= most_segments * season_
                                   ? season_
                                   : (steps_ + most_segments - 1) / most_segments;
  const bool is_large = survey_.total_length >= 20'000;
  if (segment > 1) {
    add_layer(layers, {{"type", "segments"}, {"inputs", rows}, {"steps", segment}, {"align", "end"}},
              segment == season_ ? "a season at each step" : "fewer, wider steps");
  }
  Json rnn{{"type", "gru"}, {"name", "rnn"}, {"size", is_large ? 64 : 32}, {"output", "last"}};
  if (segment == 1 && !layers.empty()) rnn["inputs"] = rows;
  add_layer(
      layers, rnn,
      message(survey_.total_length, is_large ? " rows are enough for" : " rows are too few for", " larger layers"));
  const std::int64_t recent =
      std::min({std::max({cycle_, 2 * season_, horizon_}), steps_, std::max<std::int64_t>(most_joined / width, 1)});
  add_layer(layers, {{"type", "last_steps"}, {"name", "recent"}, {"inputs", rows}, {"steps", recent}},
            "the latest rows also go straight to the dense layers");
  add_layer(layers, {{"type", "concatenate"}, {"inputs", per_window}});
  if (is_large) add_layer(layers, {{"type", "dense"}, {"size", 256}, {"activation", "relu"}});
  add_layer(layers, {{"type", "dense"}, {"name", "hidden"}, {"size", is_large ? 256 : 64}, {"activation", "relu"}});
  add_layer(layers, {{"type", "concatenate"}, {"inputs", std::vector<std::string>{"hidden", "recent"}}});
  add_layer(layers, {{"type", "dense"}, {"name", "head"}}, "its size comes from the data");
  return layers;
}

std::vector<Draft::Entry> ForecastPlan::model(const Signature& signature) const {
  const std::vector<std::string>& columns = signature.inputs[0].columns;
  const std::vector<std::string> targets = ForecastDetails::read(signature).targets;
  std::vector<std::string> inputs;
  for (const Field& field : signature.inputs) inputs.push_back(field.name);
  Sizes channels;
  for (const std::string& name : targets) channels.push_back(std::ranges::find(columns, name) - columns.begin());
  const bool sees_past = std::ranges::count(channels, std::ssize(columns)) == 0;
  const bool by_column = columns == targets && columns.size() > 1 && inputs.size() == 1;

  std::vector<Draft::Entry> layers = inner_layers(signature, by_column);
  if (by_column)
    layers = {{"", {{"type", "each_column"}, {"name", "column"}}, "the same weights for each target", layers}};
  Json outer{{"type", sees_past ? "window_norm" : "block"}, {"name", "window"}};
  if (inputs.size() > 1) outer["inputs"] = inputs;
  if (!sees_past) return {{"", outer, "a target is not among the inputs, so its level stays", layers}};
  const bool drifts = season_ == 1;
  outer["center"] = drifts ? "last" : "mean";
  outer["scale"] = true;
  if (columns != targets) outer["channels"] = channels;
  return {{"", outer,
           message("takes out each window's size and ", drifts ? "last value, as there is no season" : "mean",
                   ", and puts them back into the forecast"),
           layers}};
}

Draft::Entry ForecastPlan::loss(const Dataset& data) const {
  Json loss{{"type", "quantile"}, {"quantiles", std::vector{0.025, 0.5, 0.975}}};
  const std::vector<std::string>& columns = data.signature.inputs[0].columns;
  const std::vector<std::string> targets = ForecastDetails::read(data.signature).targets;
  const bool sees_past =
      std::ranges::all_of(targets, [&](const auto& name) { return std::ranges::count(columns, name) > 0; });
  const bool weighs = sees_past && (survey_.count > 1 || targets.size() > 1);
  // Half the power keeps the most regular series from outweighing the rest, but does not even out sizes.
  if (weighs)
    loss["scale_free"] =
        TransformDetails::read(data.signature).empty() && survey_.size_ratio > 10 ? Json(true) : Json(0.5);
  constexpr std::int64_t enough_forecasts = 10;
  const std::int64_t forecasts = data.valid ? data.valid->examples() : 0;
  const bool calibrates = forecasts >= enough_forecasts && forecasts * horizon_ * std::ssize(targets) >= enough_targets;
  if (calibrates) loss["calibrate"] = true;
  return {"loss", loss,
          message("a median and a 95% interval",
                  calibrates ? ", calibrated on the validation split" : ", with too few targets to calibrate it",
                  weighs ? "; calm series count more, as in mase" : "")};
}

std::vector<Draft::Entry> ForecastPlan::train(const Dataset& data) const {
  constexpr std::int64_t usual_updates = 4500;
  const std::int64_t epochs = std::clamp<std::int64_t>(usual_updates / data.train->batches(), 1, 100);
  std::vector<Draft::Entry> options{
      {"optimizer", Json{{"type", "adam"}, {"learning_rate", 0.003}}, ""},
      {"schedule", "cosine", "the rate falls to 0 by the last epoch"},
      {"clip_norm", 1, "guards against exploding gradients"},
      {"epochs", epochs, message(epochs * data.train->batches(), " updates; more may do better")}};
  if (!data.valid) return options;
  options.push_back({"metrics", std::vector<std::string>{"mase", "smape", "mae", "coverage"}, ""});
  if (constexpr std::int64_t patience = 30; epochs > 2 * patience)
    options.push_back({"early_stopping", Json{{"patience", patience}}, "so little data is soon overfitted"});
  return options;
}

}  // namespace gyre
