#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "gyre/data/reader.hpp"

namespace gyre {

class SeriesHistory;
struct TableWindow;

/// A split cut from a table. It knows the keys, such as series and time, of the row that each prediction is for.
class TableSplit : public Split {
 public:
  /// What repeating the last known value would predict for the target of a batch of epoch 0, if that is a forecast.
  virtual std::optional<Tensor> baseline(std::int64_t index) const = 0;

  /// Null unless the targets are a forecast of numbers.
  virtual const SeriesHistory* history() const = 0;
  /// The rows of an example's inputs; and of each example in a batch of epoch 0.
  virtual TableWindow window_at(std::int64_t example) const = 0;
  virtual std::vector<TableWindow> windows_in(std::int64_t index) const = 0;

  /// What was read of the files, and what was passed over.
  virtual std::string summary() const = 0;

  /// Such as the names of the series and time columns.
  virtual std::vector<std::string> key_names() const = 0;
  /// Their values for what an example predicts: at `step` if it has an output per step, and `ahead` rows further on.
  virtual std::vector<std::string> key_values(std::int64_t example, std::int64_t step, std::int64_t ahead) const = 0;
};

/// One for each table that the splits come from.
inline std::vector<std::string> table_summaries(const Dataset& data) {
  std::vector<std::string> summaries;
  for (const auto& split : {data.train, data.valid, data.test}) {
    const auto* table = dynamic_cast<const TableSplit*>(split.get());
    if (table == nullptr) continue;
    if (std::string text = table->summary(); std::ranges::count(summaries, text) == 0)
      summaries.push_back(std::move(text));
  }
  return summaries;
}

}  // namespace gyre
