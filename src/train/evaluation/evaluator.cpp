// Scores a split. One compiled function gives, for each batch and output, the sum of the loss and whatever the chosen
// metrics need. Sums are accumulated over batches and ranks and divided only at the end, so that a small last batch
// counts for no more than its targets.

#include "train/evaluation/evaluator.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/details.hpp"
#include "core/signature/series_details.hpp"
#include "data/batch_parts.hpp"
#include "train/evaluation/score_warnings.hpp"

namespace gyre {
namespace {

/// They are reported unasked once the config has named a threshold or a positive class.
bool class_metric_applies(const Metric& metric, const SavedModel& model, const SavedModel::Output& output,
                          bool only_defaults) {
  const bool needs_ranks = metric.input == MetricInput::class_probabilities;
  if (!(needs_ranks ? ranks_classes(model, output) : predicts_classes(model, output))) return false;
  if (metric.name == "f1" && model.signature.find(output.target)->width() != 2) return false;
  return !only_defaults || DecisionDetails::read(model.signature).outputs.contains(output.name);
}

/// Whether the metric makes sense for this output, and with `only_defaults`, is reported without being asked for.
bool applies(const Metric& metric, const SavedModel& model, const SavedModel::Output& output, bool only_defaults) {
  const Field* target = model.signature.find(output.target);
  if (target == nullptr) return false;
  const bool decoded = decoder_kind(model, output) != nullptr;
  if (metric.input == MetricInput::decoded_sequences) return decoded && !(only_defaults && metric.name == "bleu");
  if (metric.input == MetricInput::predicted_labels) return target->is_label() && !decoded;
  if (metric.input == MetricInput::predicted_classes || metric.input == MetricInput::class_probabilities)
    return class_metric_applies(metric, model, output, only_defaults);
  if (metric.name == "error_to_signal" && !is_sound_model(model.signature)) return false;
  if (metric.name == "scaled_mse" && !TransformDetails::read(model.signature).empty()) return false;
  if (metric.input == MetricInput::forecasts) {
    const Json* data = model.config.find("data");
    return !target->is_label() && data != nullptr && qualified_type(*data) == "csv" &&
           ForecastDetails::read(model.signature).horizon.value_or(0) > 0;
  }
  if (metric.input == MetricInput::distributions) {
    const PredictionForm form(model.config, &output - model.outputs.data());
    return !only_defaults && (metric.name == "crps" ? form.is_distribution() : form.interval().has_value());
  }
  if (metric.input == MetricInput::predicted_numbers) {
    return !target->is_label() && !(only_defaults && metric.name == "scaled_mse" && target->scale.empty());
  }
  if (!find_measure(model, measure::nll, output).defined()) return false;
  if (metric.name == "bits_per_character") return model.signature.text_unit == "char";
  return !only_defaults || !model.signature.text_unit.empty();
}

Expr required_measure(const SavedModel& model, std::string_view kind, const SavedModel::Output& output) {
  const Expr value = kind == measure::predicted ? checked_prediction(model, output) : find_measure(model, kind, output);
  if (!value.defined() || model.signature.find(output.target) == nullptr) {
    fail<InputError>("The model holds no loss for its output \"", output.name,
                     "\", so it can predict but not be scored");
  }
  return value;
}

}  // namespace

std::string score_name(const SavedModel& model, const SavedModel::Output& output, std::string_view score) {
  return model.outputs.size() == 1 ? std::string(score) : message(output.name, '.', score);
}

std::vector<std::string> metric_names(const SavedModel& model, bool only_defaults) {
  std::vector<std::string> names;
  for (const SavedModel::Output& output : model.outputs) {
    for (const Metric& metric : all_metrics()) {
      if (only_defaults && metric.name == "macro_f1" && !model.signature.text_unit.empty()) continue;
      if (applies(metric, model, output, only_defaults)) names.push_back(score_name(model, output, metric.name));
    }
  }
  return names;
}

Evaluator::Evaluator(const SavedModel& model, const std::vector<std::string>& metrics, const Hardware& hardware,
                     const DecodeOptions& decoding)
    : model_(model) {
  std::vector<Expr> results;
  for (const SavedModel::Output& source : model.outputs) {
    const auto add_result = [&](std::string_view kind) {
      results.push_back(required_measure(model, kind, source));
      return results.size() - 1;
    };
    Output output{model.signature.find(source.target), {}, add_result(measure::loss_sum)};
    add_result(measure::loss_divisor);
    add_result(measure::count);
    for (const Metric& metric : all_metrics()) {
      const std::string name = score_name(model, source, metric.name);
      if (std::ranges::find(metrics, name) == metrics.end()) continue;
      output.metrics.emplace_back(name, &metric);
      if (metric.input == MetricInput::decoded_sequences) {
        if (!output.decode) output.decode = decoder_kind(model, source)->make(model, source, decoding, hardware);
        continue;
      }
      if (metric.input == MetricInput::distributions && !output.whole) {
        output.whole = results.size();
        results.push_back(source.value);
        output.form.emplace(model.config, outputs_.size());
      }
      const bool needs_nll = metric.input == MetricInput::nll;
      std::optional<std::size_t>& position = needs_nll ? output.nll : output.predicted;
      if (!position) position = add_result(needs_nll ? measure::nll : measure::predicted);
    }
    if (predicts_classes(model, source)) {
      output.decision = DecisionDetails::read(model.signature).of(source.name);
      const auto ranks = [](const auto& named) { return named.second->input == MetricInput::class_probabilities; };
      if (ranks_classes(model, source) && (output.decision->threshold || std::ranges::any_of(output.metrics, ranks))) {
        if (!output.predicted) output.predicted = add_result(measure::predicted);
        output.probabilities = results.size();
        results.push_back(source.value);
      }
    }
    outputs_.push_back(std::move(output));
  }
  function_ = compile(expressions_of(model.inputs), results,
                      hardware.options(model.signature.carry_state ? model.state : Updates()));
}

void Evaluator::reset_state() const {
  for (const Update& update : model_.state) update.variable.reset();
}

void Evaluator::add_forecasts(const Output& output, const Split& split, std::int64_t index, std::int64_t first_row,
                              const std::vector<Tensor>& results, const Tensor& targets, ForecastTally& tally) {
  const auto wants = [&](std::string_view name) {
    return std::ranges::any_of(output.metrics, [&](const auto& metric) { return metric.second->name == name; });
  };
  if (const TableSplit* table = forecast_split(split);
      table != nullptr && output.predicted && (wants("smape") || wants("mase"))) {
    const std::vector<double> points = results[*output.predicted].to_vector<double>();
    for_each_forecast(*table, index, first_row, targets, [&](const ForecastTarget& target) {
      tally.add_point(points[target.element], target.value, target.scale);
    });
  }
  if (!output.whole || !output.form) return;
  PredictedBlocks blocks(*output.form, results[*output.whole], targets, output.target->width());
  const std::vector<double> values = targets.to_vector<double>();
  const bool wants_crps = wants("crps"), wants_coverage = wants("coverage");
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) continue;
    if (wants_crps) tally.add_crps(*output.form, blocks.at(i), values[i]);
    if (wants_coverage) tally.add_coverage(*output.form, blocks.at(i), values[i]);
  }
}

Scores Evaluator::run(const Split& split, Cluster& cluster, const Scores& thresholds, std::vector<Tally>* kept) const {
  // Each output's terms, in the order in which the constructor added them.
  constexpr std::size_t sum_term = 0, divisor_term = 1, count_term = 2, loss_terms = 3;
  std::vector<double> losses(loss_terms * outputs_.size());
  std::vector<Tally> tallies;
  tallies.reserve(outputs_.size());
  for (const Output& output : outputs_) tallies.emplace_back(*output.target);
  Scores scores{{"loss", 0}, {"count", 0}};
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    std::optional<Decision> decision = outputs_[i].decision;
    if (!decision) continue;
    const std::string name = score_name(model_, model_.outputs[i], "threshold");
    if (thresholds.contains(name)) decision->threshold = thresholds.at(name);
    if (decision->threshold) scores[name] = *decision->threshold;
    tallies[i].count_classes(*decision, /*ranks=*/outputs_[i].probabilities.has_value());
  }

  reset_state();
  const auto add = [&](std::int64_t index, std::int64_t first_row, const Batch& batch) {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (!outputs_[i].decode) continue;
      for (const DecodedExample& example : outputs_[i].decode(batch)) tallies[i].add_sequence(example);
    }
    const std::vector<Tensor> results = function_.call(arguments_of(batch, model_.inputs));
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Output& output = outputs_[i];
      const auto term = [&](std::size_t which) { return results[output.loss + which].item<double>(); };
      for (std::size_t which = 0; which < loss_terms; ++which) losses[loss_terms * i + which] += term(which);
      if (output.nll) tallies[i].add_nll(results[*output.nll].item<double>(), term(count_term));
      if (output.predicted && output.decision) {
        tallies[i].add_classes(
            results[*output.predicted], batch.at(output.target->name),
            output.probabilities ? results[*output.probabilities].values<float>() : std::span<const float>());
      } else if (output.predicted) {
        tallies[i].add(results[*output.predicted], batch.at(output.target->name));
      }
      add_forecasts(output, split, index, first_row, results, batch.at(output.target->name), tallies[i].forecasts());
    }
  };
  const ShareOptions share{.own_rows = [&](std::int64_t rows) {
    const Cluster::Rows own = cluster.share_of(rows);
    return std::pair(own.begin, own.end);
  }};
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    for (const BatchPart& part : share_of_batch(split, model_.signature, 0, index, share).parts)
      add(index, part.first_row, part.batch);
  }
  reset_state();

  cluster.sum(std::span(losses));
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const double divisor = losses[loss_terms * i + divisor_term];
    if (divisor != 0) scores["loss"] += losses[loss_terms * i + sum_term] / divisor;
    scores["count"] += losses[loss_terms * i + count_term];
    tallies[i].share(cluster);
    if (tallies[i].not_finite() > 0) scores["not_finite"] += tallies[i].not_finite();
    for (const auto& [name, metric] : outputs_[i].metrics) scores[name] = (tallies[i].*metric->compute)();
  }
  if (scores["count"] == 0) fail<InputError>("The data to evaluate on holds no targets: all are missing");
  if (kept != nullptr) *kept = std::move(tallies);
  return scores;
}

}  // namespace gyre
