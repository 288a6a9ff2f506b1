#include <algorithm>

#include "core/op.hpp"

namespace gyre {

std::span<const Op* const> all_ops() {
  // clang-format off
  static constexpr const Op* table[] = {
      &op::input, &op::symbol, &op::variable, &op::constant, &op::parameter,
      &op::size_value, &op::size_floor_divide, &op::size_larger, &op::size_smaller, &op::iota,
      &op::negate, &op::abs, &op::sign, &op::floor, &op::sqrt, &op::rsqrt, &op::exp, &op::log, &op::log1p,
      &op::sin, &op::cos, &op::erf, &op::tanh, &op::sigmoid, &op::logical_not, &op::cast,
      &op::add, &op::subtract, &op::multiply, &op::divide, &op::floor_divide, &op::pow, &op::maximum, &op::minimum,
      &op::less, &op::less_equal, &op::equal, &op::logical_and, &op::logical_or,
      &op::tanh_slope, &op::sigmoid_slope, &op::select,
      &op::sum, &op::max, &op::argmax,
      &op::matmul, &op::outer_sum, &op::batch_matmul,
      &op::identity, &op::stop_gradient, &op::reshape, &op::check_shape, &op::check_index,
      &op::broadcast, &op::transpose, &op::flip, &op::slice, &op::pad, &op::concat,
      &op::gather, &op::scatter_add,
      &op::mix_key, &op::uniform,
      &op::array_new, &op::array_read, &op::array_write, &op::array_add, &op::array_sum, &op::array_extent,
      &op::loop, &op::custom_gradient};
  // clang-format on
  return table;
}

const Op* find_op(std::string_view name) {
  const auto found = std::ranges::find(all_ops(), name, &Op::name);
  return found == all_ops().end() ? nullptr : *found;
}

bool can_fail(const Node& node) {
  if (node.op != &op::slice && node.op != &op::pad) return node.op->traits.may_fail;
  // With constant sizes, the shape rule has checked the range.
  const Dim& size = node.operands[0].shape(static_cast<int>(node.attributes.ints[0]));
  return !node.sizes.empty() || !size.is_constant();
}

}  // namespace gyre
