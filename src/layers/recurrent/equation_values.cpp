#include "layers/recurrent/equation_values.hpp"

#include <cmath>

#include "core/messages/message.hpp"
#include "layers/recurrent/equations.hpp"
#include "layers/recurrent/recurrent_states.hpp"

namespace gyre {

Sizes ValueShape::axes() const {
  Sizes all = sizes;
  if (heads > 0) all.insert(all.begin(), heads);
  return all;
}

double ValueShape::elements() const {
  double count = 1;
  for (const std::int64_t size : axes()) count *= static_cast<double>(size);
  return count;
}

std::string to_string(const ValueShape& shape) {
  if (shape.is_number()) return "a number";
  return message(shape.is_vector() ? message("a vector of width ", shape.width()) : message("a matrix ", shape.sizes),
                 shape.heads > 0 ? message(" for each of ", shape.heads, shape.heads == 1 ? " head" : " heads") : "");
}

NeuralVariable CellValue::aligned_with(const ValueShape& target) const {
  NeuralVariable aligned = tensor;
  if (shape.is_vector() && target.is_matrix()) aligned = expand_dims(aligned, -1);
  if (origin == Origin::varying && shape.heads == 0 && target.heads > 0) aligned = expand_dims(aligned, 1);
  return aligned;
}

NeuralVariable CellValue::for_each_row(const Dim& batch, const ValueShape& target) const {
  if (origin == Origin::varying && shape == target) return tensor;
  return broadcast_to(aligned_with(target), gyre::for_each_row(batch, target.axes()));
}

double CellValue::number() const {
  if (!shape.is_number() || !known) {
    throw EquationError(column, message("expected a number, made of numbers and sizes alone, not ", to_string(shape)));
  }
  return known->item<double>();
}

std::int64_t CellValue::whole_number(std::int64_t least, std::int64_t most) const {
  constexpr double rounding_error = 1e-9;
  const double value = number();
  const double whole = std::round(value);
  if (std::abs(value - whole) > rounding_error) {
    throw EquationError(column, message("expected a whole number, not ", value, "; to round down, divide with //"));
  }
  if (std::isnan(whole) || whole < static_cast<double>(least) || whole > static_cast<double>(most)) {
    throw EquationError(column, message("expected a whole number from ", least, " to ", most, ", not ", value));
  }
  return static_cast<std::int64_t>(whole);
}

}  // namespace gyre
