#include "compile/flat/flat_int8.hpp"

#include "core/graph/op.hpp"
#include "core/ops/int8.hpp"

namespace gyre {

bool suits_flat_int8_product(const Tensor& weights) {
  // As float32, about what the second-level cache holds.
  constexpr std::int64_t max_weights = 1 << 18;
  return weights.size() < max_weights && is_rounded_to_int8(weights);
}

Addresses rounded_to_int8(FlatBuilder& builder, const Addresses& lines, std::int64_t depth) {
  const auto filled = [&](const Addresses& like, float value) {
    return Addresses(like.size(), builder.constant(value));
  };
  const auto for_each_element = [&](const Addresses& of_lines) {
    Addresses all;
    for (const std::int32_t address : of_lines) all.insert(all.end(), depth, address);
    return all;
  };
  const Addresses largest = builder.reduce(FlatOp::max, {builder.map(op::abs, {lines})}, depth);
  const Addresses range = builder.map(op::maximum, {largest, filled(largest, min_int8_range)});
  const Addresses factors = builder.map(op::divide, {filled(range, 127), range});
  const Addresses scales = builder.map(op::divide, {range, filled(range, 127)});
  Addresses x = builder.map(op::multiply, {lines, for_each_element(factors)});
  for (const Op* function : {&op::add, &op::subtract}) x = builder.map(*function, {x, filled(x, rounding_constant)});
  return builder.map(op::multiply, {x, for_each_element(scales)});
}

}  // namespace gyre
