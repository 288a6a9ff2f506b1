#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/predict/shown_values.hpp"
#include "gyre/data/reader.hpp"
#include "gyre/model/model.hpp"
#include "io/files.hpp"

namespace gyre {

/// Whether the path ends in .csv or .tsv.
bool names_table(const std::string& path);

/// In quotes where it needs them, and never a formula.
std::string written_cell(std::string text, char delimiter);

/// Writes a file of comma-separated values, whole or not at all; with tabs if the path ends in .tsv.
class TableWriter {
 public:
  explicit TableWriter(const std::string& path);

  void write(const std::vector<std::string>& cells);
  void commit();

 private:
  char delimiter_;
  OutputFile file_;
  std::string text_;
};

/// A row for each example, for each of its steps if the model has an output per step, and for each row of a forecast.
/// Returns the number of rows.
std::int64_t write_prediction_table(const Model& model, const ShownValues& shown, const Split& examples,
                                    const std::string& path);

}  // namespace gyre
