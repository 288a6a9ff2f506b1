#include "cli/predict/predict_table.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "cli/command.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "data/batch.hpp"
#include "data/batch_parts.hpp"
#include "data/table/cells.hpp"
#include "data/table_split.hpp"
#include "io/files.hpp"
#include "io/tokens.hpp"
#include "train/output_columns.hpp"

namespace gyre {
namespace {

using Cells = std::vector<std::string>;

class PredictionTable {
 public:
  PredictionTable(const Model& model, const ShownValues& shown, const Split& examples, const std::string& path)
      : model_(model),
        shown_(shown),
        table_(dynamic_cast<const TableSplit*>(&examples)),
        per_step_(std::ranges::any_of(model.outputs(), &Model::Output::per_step)),
        path_(path),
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
      if (!columns.fits())
        fail<InputError>("-o ", path_, ": this model's output does not make a table; name a .jsonl file");
      header.insert(header.end(), columns.names().begin(), columns.names().end());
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
    file_.write(header);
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
    std::vector<Json> predicted;
    for (const OutputColumns& columns : columns_)
      not_finite_ += columns.add(results, row, step, ahead, predicted) ? 0 : 1;
    for (const Json& cell : predicted)
      cells.push_back(cell.is_null() ? "" : cell.is_string() ? cell.as_string() : cell.dump());
    for (const ShownTensor& value : shown_tensors_) {
      for (const float number : value.item(row, step))
        cells.push_back(std::isfinite(number) ? Json(number).dump() : "");
    }
    file_.write(cells);
    ++rows_;
  }

  const Model& model_;
  const ShownValues& shown_;
  /// Of the present batch.
  std::vector<ShownTensor> shown_tensors_;
  const TableSplit* table_;
  bool per_step_;
  std::string path_;
  TableWriter file_;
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

TableWriter::TableWriter(const std::string& path)
    : delimiter_(ascii_lower_case(path).ends_with(".tsv") ? '\t' : ','), file_(path) {}

void TableWriter::write(const Cells& cells) {
  for (const std::string& cell : cells) text_ += written_cell(cell, delimiter_) + delimiter_;
  text_.back() = '\n';
  if (constexpr std::size_t piece = 1 << 16; text_.size() >= piece) file_.write(std::exchange(text_, {}));
}

void TableWriter::commit() {
  file_.write(std::exchange(text_, {}));
  file_.commit();
}

bool names_table(const std::string& path) {
  const std::string name = ascii_lower_case(path);
  return name.ends_with(".csv") || name.ends_with(".tsv");
}

std::int64_t write_prediction_table(const Model& model, const ShownValues& shown, const Split& examples,
                                    const std::string& path) {
  PredictionTable table(model, shown, examples, path);
  for_each_part(examples, model.signature(), [&](const Batch& batch) { table.add(batch); });
  return table.finish();
}

}  // namespace gyre
