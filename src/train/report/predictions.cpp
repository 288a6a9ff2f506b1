#include "train/report/predictions.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/batch.hpp"
#include "data/batch_parts.hpp"
#include "gyre/runtime/function.hpp"
#include "model/decoding/decode.hpp"
#include "train/evaluation/decoders.hpp"
#include "train/evaluation/evaluator.hpp"
#include "train/evaluation/forecast_scores.hpp"
#include "train/evaluation/score_warnings.hpp"
#include "train/report/alignments.hpp"
#include "train/report/chart.hpp"
#include "train/report/class_view.hpp"
#include "train/report/forecast_view.hpp"
#include "train/report/html.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_examples = 200;
constexpr std::int64_t max_batches = 16;
constexpr std::int64_t max_training_batches = 100'000;
constexpr std::int64_t max_sequences = 4;
constexpr std::int64_t max_shown_labels = 120;
constexpr std::int64_t max_charts = 4;

/// One batch of one output, as `[steps, rows, width]`.
struct Sample {
  std::vector<double> predicted;
  std::vector<double> targets;
  std::int64_t steps;
  std::int64_t rows;

  std::int64_t width() const {
    return static_cast<std::int64_t>(targets.size()) / std::max<std::int64_t>(1, steps * rows);
  }
  std::size_t index(std::int64_t step, std::int64_t row, std::int64_t column = 0) const {
    return static_cast<std::size_t>((step * rows + row) * width() + column);
  }
};

std::string label_of(const Field& field, double label) {
  return label < 0 ? "NaN" : field.labels.at(static_cast<std::size_t>(label));
}

std::string label_sequences(const Field& field, const Sample& sample, bool characters) {
  const auto shown = [&](double label) {
    const std::string text = label_of(field, label);
    return text == "\n" ? "↵" : text == " " ? "·" : escape_html(text);
  };
  std::string out = "<p>The targets, with the prediction above each one that the model got wrong.</p>\n";
  out += "<div class=\"card\">\n";
  for (std::int64_t row = 0; row < std::min(sample.rows, max_sequences); ++row) {
    out += "<div class=\"sequence\">";
    for (std::int64_t step = 0; step < std::min(sample.steps, max_shown_labels); ++step) {
      const double target = sample.targets[sample.index(step, row)];
      const double predicted = sample.predicted[sample.index(step, row)];
      if (target < 0) continue;
      out += predicted == target ? message("<b>", shown(target), "</b>")
                                 : message("<ruby>", shown(target), "<rt>", shown(predicted), "</rt></ruby>");
      out += characters ? "" : " ";
    }
    out += "</div>\n";
  }
  return out + "</div>\n";
}

/// One for each output, over the whole split.
std::vector<Tally> tally_classes(const SavedModel& model, const Split& split, const Hardware& hardware) {
  std::vector<std::string> metrics = metric_names(model, /*only_defaults=*/false);
  std::erase_if(metrics,
                [](const std::string& name) { return !name.ends_with("accuracy") && !name.ends_with("roc_auc"); });
  Cluster alone;
  std::vector<Tally> tallies;
  Evaluator(model, metrics, hardware).run(split, alone, {}, &tallies);
  return tallies;
}

double column_origin(const Field& field, std::size_t column) {
  const bool is_scaled = column < std::min(field.offset.size(), field.scale.size());
  return is_scaled ? chart_origin(field.offset[column], field.scale[column]) : 0;
}

void subtract_origins(const Field& field, Sample& sample) {
  if (!needs_float64(field)) return;
  for (std::size_t i = 0; i < sample.targets.size(); ++i) {
    const double origin = column_origin(field, i % field.width());
    sample.targets[i] -= origin;
    sample.predicted.at(i) -= origin;
  }
}

std::string column_name(const Field& field, std::int64_t column) {
  const std::string name = column < std::ssize(field.columns) ? field.columns[static_cast<std::size_t>(column)]
                           : field.width() == 1               ? field.name
                                                              : message(field.name, '[', column, ']');
  return less_origin(name, column_origin(field, static_cast<std::size_t>(column)));
}

std::string number_sequences(const Field& field, const Sample& sample) {
  std::vector<Chart> charts;
  for (std::int64_t i = 0; i < std::min(max_charts, sample.rows * sample.width()); ++i) {
    const std::int64_t row = i / sample.width();
    const std::int64_t column = i % sample.width();
    std::int64_t steps = sample.steps;
    while (steps > 0 && std::isnan(sample.targets[sample.index(steps - 1, row, column)])) --steps;
    Series targets{"target", {}};
    Series predicted{"predicted", {}};
    for (std::int64_t step = 0; step < steps; ++step) {
      targets.points.push_back({static_cast<double>(step + 1), sample.targets[sample.index(step, row, column)]});
      predicted.points.push_back({static_cast<double>(step + 1), sample.predicted[sample.index(step, row, column)]});
    }
    charts.push_back({message(column_name(field, column), ", example ", row + 1), "step", {targets, predicted}, false});
  }
  return chart_grid(charts);
}

std::string numbers_by_example(const Field& field, const std::vector<Sample>& samples) {
  std::vector<Chart> charts;
  for (std::int64_t column = 0; column < std::min(max_charts, samples.front().width()); ++column) {
    Series predicted{.name = "predicted", .joined = false};
    for (const Sample& sample : samples) {
      for (std::int64_t row = 0; row < sample.rows; ++row) {
        const std::size_t index = sample.index(0, row, column);
        if (!std::isnan(sample.targets[index]))
          predicted.points.push_back({sample.targets[index], sample.predicted[index]});
      }
    }
    if (predicted.points.empty()) continue;
    const auto [low, high] = std::ranges::minmax(predicted.points, {}, &Point::x);
    const Series exact{"exact", {{low.x, low.x}, {high.x, high.x}}};
    charts.push_back({column_name(field, column), "target", {exact, predicted}, false});
  }
  return chart_grid(charts);
}

/// Empty unless the input is text.
std::vector<std::string> source_texts(const Signature& signature, const Batch& batch) {
  const std::optional<std::string> unit = TextDetails::read(signature, "source").unit;
  if (!unit) return {};
  const Field& field = signature.inputs[0];
  std::vector<std::string> texts;
  for (const std::vector<std::int32_t>& tokens : target_tokens(batch, field)) {
    std::string& text = texts.emplace_back();
    for (const std::int32_t token : tokens) text += field.labels.at(token) + (*unit == "char" ? "" : " ");
  }
  return texts;
}

std::string decoded_examples(const Signature& signature, const Field& field, const Batch& batch,
                             const std::vector<DecodedExample>& examples) {
  constexpr std::size_t max_rows = 20;
  const std::vector<std::string> sources = source_texts(signature, batch);
  Table table{{"target", "decoded", "edits"}, {}, sources.empty() ? 2U : 3U};
  if (!sources.empty()) table.header.insert(table.header.begin(), "source");
  for (std::size_t i = 0; i < examples.size() && table.rows.size() < max_rows; ++i) {
    const DecodedExample& example = examples[i];
    if (example.references.empty()) continue;
    const auto edits = [&](const auto& reference) { return edit_distance(example.hypothesis, reference); };
    const auto& nearest = *std::ranges::min_element(example.references, {}, edits);
    table.rows.push_back(
        {text_of(nearest, signature, field), text_of(example.hypothesis, signature, field), message(edits(nearest))});
    if (!sources.empty()) table.rows.back().insert(table.rows.back().begin(), sources[i]);
  }
  return table.html();
}

std::string view_first_examples(const SavedModel& model, const SavedModel::Output& output, const Split& split,
                                int threads) {
  const Field& field = *model.signature.find(output.target);
  if (const DecoderKind* kind = decoder_kind(model, output)) {
    const Batch batch = share_of_batch(split, model.signature, 0, 0).parts.at(0).batch;
    return decoded_examples(model.signature, field, batch, kind->make(model, output, {}, {.threads = threads})(batch)) +
           view_alignments(model, batch, threads);
  }
  const Function predict =
      compile(expressions_of(model.inputs), {checked_prediction(model, output)}, {.threads = threads});
  std::vector<Sample> samples;
  std::int64_t examples = 0;
  for_parts_while(split, model.signature, [&](const Batch& batch) {
    const Tensor& targets = batch.at(field.name);
    samples.push_back({predict.call(arguments_of(batch, model.inputs))[0].to_vector<double>(),
                       targets.to_vector<double>(), field.per_step() ? targets.shape()[0] : 1,
                       batch_rows(batch, model.signature)});
    subtract_origins(field, samples.back());
    examples += samples.back().rows;
    return !field.per_step() && std::ssize(samples) < max_batches && examples < max_examples;
  });
  if (samples.empty()) return {};
  if (!field.per_step()) return numbers_by_example(field, samples);
  return field.is_label() ? label_sequences(field, samples.front(), model.signature.text_unit == "char")
                          : number_sequences(field, samples.front());
}

}  // namespace

std::string view_predictions(const SavedModel& model, const Dataset& data, const Hardware& hardware, bool ended,
                             bool tested) {
  const bool shows_test = !data.valid && data.test && tested;
  const Split& split = data.valid ? *data.valid : shows_test ? *data.test : *data.train;
  const auto caption = [&](const char* part) {
    return message("<p>The best weights, on ", part,
                   data.valid   ? " validation set."
                   : shows_test ? " test set."
                                : " training set. Expect less on new data.",
                   "</p>\n");
  };
  // Such a run may have ended long before its first epoch did.
  const bool is_too_large = !data.valid && !shows_test && split.batches() > max_training_batches;
  std::vector<Tally> tallies;
  std::string out;
  for (const SavedModel::Output& output : model.outputs) {
    if (model.outputs.size() > 1) out += message("<h3>", escape_html(output.name), "</h3>\n");
    const Field& field = *model.signature.find(output.target);
    if (&output == model.outputs.data() && is_forecast(model, split) && !is_too_large) {
      out += data.valid || ended ? caption("the whole") + view_forecasts(model, split, hardware)
                                 : "<p>The forecasts are scored when the run ends.</p>\n";
      continue;
    }
    if (predicts_classes(model, output)) {
      if (tallies.empty() && !is_too_large && (data.valid || ended)) tallies = tally_classes(model, split, hardware);
      out += !tallies.empty() ? caption("the whole") + view_classes(field, tallies.at(&output - model.outputs.data()))
             : is_too_large   ? "<p>With data this large, the classes are counted only in a validation set.</p>\n"
                              : "<p>The classes are counted when the run ends.</p>\n";
    }
    if (field.per_step() || !field.is_label())
      out += caption("the first examples of the") + view_first_examples(model, output, split, hardware.threads);
  }
  return out;
}

}  // namespace gyre
