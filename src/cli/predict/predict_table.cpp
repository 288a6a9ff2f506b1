#include "cli/predict/predict_table.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "cli/command.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/decision_details.hpp"
#include "core/signature/details.hpp"
#include "data/batch.hpp"
#include "data/table/cells.hpp"
#include "data/table_split.hpp"
#include "io/files.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

using Cells = std::vector<std::string>;

/// The endings of the names, where a loss makes several numbers of each target, such as its quantiles.
Cells statistics_of(const Model& model, std::size_t output, std::int64_t count) {
  if (count == 1) return {""};
  const Json* losses = model.config().find("loss");
  Json loss;
  if (losses != nullptr) loss = losses->is_array() ? losses->items().at(output) : *losses;
  if (count == 2 && loss.is_object() && qualified_type(loss) == "gaussian") return {"_mean", "_deviation"};
  const Json* quantiles = loss.find("quantiles");
  Cells endings;
  for (std::int64_t i = 0; i < count; ++i)
    endings.push_back(quantiles != nullptr && std::ssize(quantiles->items()) == count
                          ? "_q" + quantiles->items().at(i).dump()
                          : message('_', i + 1));
  return endings;
}

/// The columns of one output.
class OutputColumns {
 public:
  OutputColumns(const Model& model, std::size_t index, const Tensor& sample, std::int64_t horizon)
      : output_(model.outputs()[index]), horizon_(horizon) {
    for (std::size_t axis = output_.per_step ? 2 : 1; axis < sample.shape().size(); ++axis)
      width_ *= sample.shape()[axis];
    const Field* target = model.signature().find(output_.target);
    const Cells named = ForecastDetails::read(model.signature()).targets;
    Cells targets = named.empty() ? Cells{output_.name} : named;
    if (target != nullptr && target->is_label()) {
      labels_ = target->labels;
      decision_ = DecisionDetails::read(model.signature()).of(output_.name);
      const bool is_anonymous = named.empty() && model.outputs().size() <= 1;
      names.emplace_back(is_anonymous ? "label" : targets.at(0));
      // One number for two labels is the probability of the second.
      for (const std::string& label : std::span(labels_).last(std::min<std::size_t>(width_, labels_.size())))
        names.push_back(message(names[0], '=', label));
      return;
    }
    const std::int64_t count = target != nullptr && width_ % target->width() == 0 ? target->width() : width_;
    if (named.empty() && count > 1) {
      targets.clear();
      for (std::int64_t i = 0; i < count; ++i) targets.push_back(message(output_.name, '_', i + 1));
    }
    targets_ = std::ssize(targets);
    for (const std::string& ending : statistics_of(model, index, width_ / count)) {
      for (const std::string& name : targets) names.push_back(name + ending);
    }
  }

  /// Whether its numbers are one for each name.
  bool fits() const {
    return labels_.empty() ? std::ssize(names) * horizon_ == width_ : horizon_ == 1 && std::ssize(names) - 1 == width_;
  }

  /// Returns whether the numbers are finite; others are left blank.
  bool add(const Batch& results, std::int64_t row, std::int64_t step, std::int64_t ahead, Cells& cells) const {
    const Tensor& tensor = results.at(output_.name);
    const std::int64_t first = (output_.per_step ? step * tensor.shape()[1] + row : row) * width_;
    return tensor.dtype() == float64 ? add_item(tensor.values<double>().subspan(first, width_), ahead, cells)
                                     : add_item(tensor.values<float>().subspan(first, width_), ahead, cells);
  }

  Cells names;

 private:
  template <class T>
  bool add_item(std::span<const T> item, std::int64_t ahead, Cells& cells) const {
    const bool finite = std::ranges::all_of(item, [](T value) { return std::isfinite(value); });
    if (!labels_.empty()) cells.push_back(finite ? labels_[decision_.decide(item)] : "");
    for (std::int64_t i = 0; i < width_ / horizon_; ++i) {
      // The output is `[statistics, horizon, targets]`, and a line of the table takes one `ahead` of it.
      const T value = item[(i / targets_ * horizon_ + ahead) * targets_ + i % targets_];
      cells.push_back(std::isfinite(value) ? Json(value).dump() : "");
    }
    return finite;
  }

  Model::Output output_;
  std::int64_t horizon_;
  std::int64_t width_ = 1;
  std::int64_t targets_ = 1;
  Cells labels_;
  Decision decision_;
};

class PredictionTable {
 public:
  PredictionTable(const Model& model, const ShownValues& shown, const Split& examples, const std::string& path)
      : model_(model),
        shown_(shown),
        table_(dynamic_cast<const TableSplit*>(&examples)),
        per_step_(std::ranges::any_of(model.outputs(), &Model::Output::per_step)),
        path_(path),
        delimiter_(ascii_lower_case(path).ends_with(".tsv") ? '\t' : ','),
        file_(path) {
    horizon_ = std::max<std::int64_t>(ForecastDetails::read(model.signature()).horizon.value_or(1), 1);
  }

  void add(const Batch& batch) {
    const Batch results = model_.predict(batch);
    shown_tensors_ = shown_.of_batch(batch);
    if (columns_.empty()) begin(results);
    for (std::int64_t row = 0; row < batch_rows(batch, model_.signature()); ++row, ++example_) {
      const std::int64_t steps = steps_of(results, row);
      for (const ShownTensor& value : shown_tensors_) {
        if (value.per_step && value.steps(row) != steps) refuse_shown(value, "has other steps than the output");
      }
      for (std::int64_t i = 0; i < steps * horizon_; ++i) add_row(results, row, i / horizon_, i % horizon_);
    }
  }

  std::int64_t finish() {
    file_.write(text_);
    file_.commit();
    if (not_finite_ > 0)
      CommandContext::warn(message(not_finite_, " predictions hold numbers that are not finite, left blank"));
    return rows_;
  }

 private:
  void begin(const Batch& results) {
    Cells header = table_ != nullptr ? table_->key_names() : Cells{"example"};
    if (table_ == nullptr && per_step_) header.emplace_back("step");
    if (horizon_ > 1) header.emplace_back("ahead");
    for (const Model::Output& output : model_.outputs()) {
      const Tensor& sample = results.at(output.name);
      const OutputColumns& columns = columns_.emplace_back(OutputColumns(model_, columns_.size(), sample, horizon_));
      if (!is_floating(sample.dtype()) || !columns.fits())
        fail<InputError>("-o ", path_, ": this model's output does not make a table; name a .jsonl file");
      header.insert(header.end(), columns.names.begin(), columns.names.end());
    }
    std::set<std::string> taken(header.begin(), header.end());
    for (const ShownTensor& value : shown_tensors_) {
      if (value.per_step && !per_step_)
        refuse_shown(value, "has a value at each step, and the table a row for each example");
      if (!value.has_fixed_shape) refuse_shown(value, "differs in width between examples");
      const std::int64_t width = value.width();
      for (std::int64_t i = 0; i < width; ++i) {
        std::string name = width == 1 ? value.key : message(value.key, '_', i + 1);
        while (!taken.insert(name).second) name += "_shown";
        header.push_back(std::move(name));
      }
    }
    write(header);
  }

  [[noreturn]] void refuse_shown(const ShownTensor& value, const char* problem) const {
    fail<InputError>("-o ", path_, ": ", in_quotes(value.key), ' ', problem, "; name a .jsonl file");
  }

  std::int64_t steps_of(const Batch& results, std::int64_t row) const {
    std::optional<std::int64_t> steps;
    for (const Model::Output& output : model_.outputs()) {
      if (!output.per_step) continue;
      const auto lengths = results.find(output.name + "_lengths");
      std::int64_t own = results.at(output.name).shape()[0];
      if (lengths != results.end()) own = std::min<std::int64_t>(own, lengths->second.values<std::int32_t>()[row]);
      if (steps.value_or(own) != own)
        fail<InputError>("-o ", path_, ": this model's outputs differ in their steps; name a .jsonl file");
      steps = own;
    }
    return steps.value_or(1);
  }

  void add_row(const Batch& results, std::int64_t row, std::int64_t step, std::int64_t ahead) {
    Cells cells = table_ != nullptr ? table_->key_values(example_, step, ahead) : Cells{message(example_)};
    if (table_ == nullptr && per_step_) cells.push_back(message(step));
    if (horizon_ > 1) cells.push_back(message(ahead + 1));
    for (const OutputColumns& columns : columns_) not_finite_ += columns.add(results, row, step, ahead, cells) ? 0 : 1;
    for (const ShownTensor& value : shown_tensors_) {
      for (const float number : value.item(row, step))
        cells.push_back(std::isfinite(number) ? Json(number).dump() : "");
    }
    write(cells);
    ++rows_;
  }

  void write(const Cells& cells) {
    for (const std::string& cell : cells) text_ += written_cell(cell, delimiter_) + delimiter_;
    text_.back() = '\n';
    if (constexpr std::size_t piece = 1 << 16; text_.size() >= piece) file_.write(std::exchange(text_, {}));
  }

  const Model& model_;
  const ShownValues& shown_;
  /// Of the present batch.
  std::vector<ShownTensor> shown_tensors_;
  const TableSplit* table_;
  bool per_step_;
  std::string path_;
  char delimiter_;
  OutputFile file_;
  std::string text_;
  std::vector<OutputColumns> columns_;
  std::int64_t horizon_ = 1;
  std::int64_t example_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t not_finite_ = 0;
};

}  // namespace

std::string written_cell(std::string text, char delimiter) {
  // A file's name need not be UTF-8. It is written as in the lines of JSON.
  if (find_bad_text(text) != std::string::npos) text = Json::parse(Json(text).dump()).as_string();
  // A spreadsheet would run it as a formula.
  if (trimmed(text).find_first_of("=+-@\r\n") == 0 && !parse_plain_number(text)) text.insert(0, "'");
  if (text.find_first_of(delimiter == ',' ? ",;\t\"\r\n" : "\t\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

bool names_table(const std::string& path) {
  const std::string name = ascii_lower_case(path);
  return name.ends_with(".csv") || name.ends_with(".tsv");
}

std::int64_t write_prediction_table(const Model& model, const ShownValues& shown, const Split& examples,
                                    const std::string& path) {
  PredictionTable table(model, shown, examples, path);
  for (std::int64_t index = 0; index < examples.batches(); ++index) table.add(examples.batch(0, index));
  return table.finish();
}

}  // namespace gyre
