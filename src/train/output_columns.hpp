#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/signature/decision_details.hpp"
#include "gyre/data/reader.hpp"
#include "gyre/model/model.hpp"
#include "model/prediction_form.hpp"

namespace gyre {

/// The columns that one of a model's outputs has in a table of predictions.
class OutputColumns {
 public:
  /// `sample` is the output for any batch. A line of the table takes one of the `horizon` rows of a forecast.
  OutputColumns(const Model& model, std::size_t index, const Tensor& sample, std::int64_t horizon);

  const std::vector<std::string>& names() const { return names_; }
  /// Whether the output has the numbers that the names call for.
  bool fits() const { return fits_; }
  /// Whether the first column holds a class. All others hold numbers.
  bool starts_with_label() const { return !labels_.empty(); }

  /// Adds a cell for each name, and returns whether the numbers are finite. Others are null.
  bool add(const Batch& results, std::int64_t row, std::int64_t step, std::int64_t ahead,
           std::vector<Json>& cells) const;

 private:
  template <class T>
  bool add_item(std::span<const T> item, std::int64_t ahead, std::vector<Json>& cells) const;

  Model::Output output_;
  PredictionForm form_;
  std::int64_t horizon_;
  std::int64_t width_ = 1;
  std::int64_t targets_ = 1;
  std::vector<std::string> labels_;
  Decision decision_;
  std::vector<std::string> names_;
  bool fits_ = false;
};

}  // namespace gyre
