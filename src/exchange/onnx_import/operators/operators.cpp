#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

const std::map<std::string_view, Operator>& operator_table() {
  static const auto table = [] {
    std::map<std::string_view, Operator> all;
    for (const auto list :
         {arithmetic_operators, activation_operators, shape_operators, slice_operators, index_operators,
          reduction_operators, product_operators, window_operators, norm_operators, resampling_operators,
          spectrum_operators, recurrent_operators, control_operators, list_operators, quantized_operators}) {
      for (const auto& entry : list()) all.insert(entry);
    }
    return all;
  }();
  return table;
}

}  // namespace

Operator find_operator(std::string_view op) {
  const auto found = operator_table().find(op);
  return found == operator_table().end() ? nullptr : found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, translate] : operator_table()) names.emplace_back(name);
  return names;
}

}  // namespace gyre::onnx_import
