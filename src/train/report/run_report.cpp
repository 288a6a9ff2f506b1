#include "train/report/run_report.hpp"

#include <algorithm>
#include <filesystem>

#include "core/messages/message.hpp"
#include "train/report/chart.hpp"
#include "train/report/wording.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

using History = std::vector<EvaluationRecord>;

Series traced(const std::string& name, const LossTrace& trace, double LossTrace::Sample::* value) {
  Series series{name, {}, 0};
  for (const LossTrace::Sample& sample : trace.samples) {
    series.points.push_back({sample.epoch / sample.steps, sample.*value / sample.steps});
  }
  return series;
}

std::vector<Chart> curves(const TrainingState& state, const History& history) {
  std::vector<Chart> charts{{"loss",
                             "epoch",
                             {traced("train", state.trace, &LossTrace::Sample::loss),
                              score_curve("valid", history, &EvaluationRecord::valid, "loss")}}};
  for (const std::string& name : score_names(history, &EvaluationRecord::valid)) {
    if (name == "loss") continue;
    charts.push_back({name, "epoch", {score_curve("valid", history, &EvaluationRecord::valid, name)}});
    charts.back().series[0].colour = 1;
  }
  charts.push_back({"learning rate", "epoch", {traced("", state.trace, &LossTrace::Sample::learning_rate)}, false});
  charts.push_back({"gradient norm", "epoch", {traced("", state.trace, &LossTrace::Sample::gradient_norm)}});
  for (const std::string& name : score_names(history, &EvaluationRecord::train)) {
    if (name == "loss" || name == "gradient_norm") continue;
    charts.push_back({name, "epoch", {score_curve("train", history, &EvaluationRecord::train, name)}});
  }
  return charts;
}

std::string best_scores(const EvaluationRecord& best, const History& history) {
  if (best.valid.empty() && (history.empty() || history.back().test.empty())) return {};
  const Scores test = history.empty() ? Scores() : history.back().test;
  const std::vector<std::string> names = best.valid.empty() ? score_names(history, &EvaluationRecord::test)
                                                            : score_names({best}, &EvaluationRecord::valid);
  Table table{{"split"}, {}};
  table.header.insert(table.header.end(), names.begin(), names.end());
  for (const auto& [split, scores] : {std::pair{"valid", best.valid}, std::pair{"test", test}}) {
    if (scores.empty()) continue;
    std::vector<std::string>& row = table.rows.emplace_back(1, split);
    for (const std::string& name : names) row.push_back(scores.contains(name) ? score_text(scores.at(name)) : "");
  }
  return message("<h2>Best weights</h2>\n<p>Epoch ", score_text(best.epoch), ", step ", grouped(best.step), ".</p>\n",
                 table.html());
}

/// A size that the graph computes, such as the steps after a stride, has only a node's number for a name.
std::string readable_shape(std::string shape) {
  constexpr std::string_view computed = "size%";
  for (std::size_t at = 0; (at = shape.find(computed, at)) != std::string::npos;)
    shape.replace(at, shape.find_first_not_of("0123456789", at + computed.size()) - at, "varies");
  return shape;
}

}  // namespace

Table layer_table(const Network& network, const TrainOptions& settings) {
  const std::vector<Variable> trainable_parameters = variables_of(network, /*only_trainable=*/true);
  Weights frozen = values_of(trainable_parameters);
  for (const Variable& trained : parameters_of(trained_groups(trainable_parameters, settings))) {
    frozen.erase(trained.name());
  }
  Table table{{"layer", "type", "output", "trainable", "fixed"}, {}, 3};
  std::int64_t trainable = 0;
  std::int64_t fixed = 0;
  std::vector<LayerSummary> layers = network.layers;
  for (const auto& [name, value] : frozen) {
    LayerSummary* owner = nullptr;
    for (LayerSummary& layer : layers) {
      const bool holds = layer.name.empty() || name.starts_with(layer.name + '.');
      if (holds && (owner == nullptr || layer.name.size() > owner->name.size())) owner = &layer;
    }
    if (owner == nullptr) continue;
    owner->trainable -= value.size();
    owner->not_trainable += value.size();
  }
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const LayerSummary& layer = layers[i];
    // A group's parameters are counted in the rows of its layers, which follow.
    const bool is_group = layer.trainable + layer.not_trainable == 0 && i + 1 < layers.size() &&
                          layers[i + 1].name.starts_with(layer.name + '.');
    table.rows.push_back({layer.name, layer.type, readable_shape(layer.output_shape),
                          is_group ? "" : grouped(layer.trainable), is_group ? "" : grouped(layer.not_trainable)});
    trainable += layer.trainable;
    fixed += layer.not_trainable;
  }
  table.rows.push_back({"total", "", "", grouped(trainable), grouped(fixed)});
  return table;
}

std::string run_report(const Training& training, const TrainingState& state, const History& history,
                       const std::string& predictions, const std::string& outcome) {
  const bool live = outcome.empty();
  std::string body =
      message("<p>", live ? "Running" : escape_html(outcome), " · ", state.epoch, " of ", training.settings.epochs,
              " epochs · ", grouped(state.step), " steps · ", duration_text(state.seconds));
  if (state.skipped > 0) body += message(" · ", grouped(state.skipped), " steps skipped as not finite");
  body += "</p>\n";
  if (!predictions.empty()) body += "<h2>Predictions</h2>\n" + predictions;
  if (state.best) body += best_scores(*state.best, history);
  // The other metrics mostly follow these two.
  std::vector<Chart> charts = curves(state, history);
  const std::string second = main_metric(training.settings.best_metric, score_names(history, &EvaluationRecord::valid));
  const auto others = std::ranges::stable_partition(
      charts, [&](const Chart& chart) { return chart.title == "loss" || chart.title == second; });
  body += "<h2>Curves</h2>\n" + chart_grid({charts.begin(), others.begin()});
  body += folded("More curves", chart_grid({others.begin(), others.end()}));
  body += "<h2>Layers</h2>\n" + layer_table(training.network, training.settings).html();
  body += folded("Config",
                 message("<div class=\"card\"><pre>", escape_html(training.model.config.pretty()), "</pre></div>"));
  const std::filesystem::path folder = std::filesystem::weakly_canonical(training.folder);
  return html_page(folder.filename().string(), body, live);
}

}  // namespace gyre
