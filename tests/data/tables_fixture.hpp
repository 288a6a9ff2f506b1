#pragma once

#include <cmath>

#include "core/messages/message.hpp"
#include "data/batch.hpp"
#include "data/reading.hpp"
#include "data/table_split.hpp"

namespace gyre::testing {

/// Values as text, with "_" for NaN.
inline std::string joined(std::span<const double> values) {
  std::string text;
  for (const double value : values)
    text += (text.empty() ? "" : " ") + (std::isnan(value) ? "_" : message(std::round(value * 1e3) / 1e3 + 0.0));
  return text;
}

class Tables : public Reading {
 protected:
  /// Such as "1 2,3 4 > 5|...": each example's steps, and its targets.
  std::string shown(const std::shared_ptr<const Split>& split) const {
    std::string text;
    for (std::int64_t index = 0; index < split->batches(); ++index) {
      const Batch batch = split->batch(0, index);
      for (std::int64_t row = 0; row < batch_rows(batch, data.signature); ++row) {
        text += (text.empty() ? "" : "|") + field_of(batch, "input", row);
        if (batch.contains("target")) text += " > " + field_of(batch, "target", row);
      }
    }
    return text;
  }

  std::string field_of(const Batch& batch, const std::string& name, std::int64_t row) const {
    const Field& field = *data.signature.find(name);
    const Tensor& tensor = batch.at(name);
    const auto values = tensor.cast(float64).to_vector<double>();
    const std::int64_t rows = batch_rows(batch, data.signature);
    const std::int64_t padded = field.per_step() ? tensor.shape()[0] : 1;
    const std::int64_t width = tensor.size() / rows / padded;
    std::string text;
    for (std::int64_t step = 0; step < (field.ragged ? batch.at("lengths").values<std::int32_t>()[row] : padded);
         ++step)
      text += (step > 0 ? "," : "") + joined(std::span(values).subspan((step * rows + row) * width, width));
    return text;
  }

  /// The training examples of a file, in order.
  std::string read(const std::string& type, const std::string& text, const std::string& keys = {}) {
    scratch.write("a", text);
    return shown(load(type, R"("train": "a", "shuffle": false)" + (keys.empty() ? "" : ", " + keys)).train);
  }
  std::string csv(const std::string& text, const std::string& keys) { return read("csv", text, keys); }

  void refuse(const std::string& text, const std::string& keys, const std::string& words, const char* type = "csv") {
    scratch.write("a", text);
    expect_refusal(type, R"("train": "a")" + (keys.empty() ? "" : ", " + keys), words);
  }

  /// The keys of the forecast past the end of the file that was read last.
  std::string next_keys(std::int64_t ahead = 0) {
    const auto split = reader->read(scratch.path("a"), Reader::Purpose::predict, context);
    std::string text;
    for (const std::string& key : dynamic_cast<const TableSplit&>(*split).key_values(split->examples() - 1, 0, ahead))
      text += (text.empty() ? "" : "|") + key;
    return text;
  }

  std::string summary() const { return table_summaries(data).at(0); }

  void expect_warning(const std::string& words) {
    EXPECT_NE(warnings.find(words), std::string::npos) << warnings;
    warnings.clear();
  }

  static std::string counting(int rows) {
    std::string text = "t,v\n";
    for (int i = 0; i < rows; ++i) text += message(i, ',', 10 + i, '\n');
    return text;
  }

  const std::string forecast = R"("time": "t", "targets": "v", "steps": 2, "horizon": 1)";
};

}  // namespace gyre::testing
