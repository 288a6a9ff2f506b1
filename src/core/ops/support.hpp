#pragma once

// What the ops' definitions share.
#include <optional>

#include "core/autodiff/backward.hpp"
#include "core/graph/op.hpp"
#include "core/graph/tensor_storage.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {

// The ops of each file, by which a model file's graph finds them.
std::vector<const Op*> leaf_ops();
std::vector<const Op*> unary_ops();
std::vector<const Op*> binary_ops();
std::vector<const Op*> reducing_ops();
std::vector<const Op*> product_ops();
std::vector<const Op*> view_ops();
std::vector<const Op*> layout_ops();
std::vector<const Op*> index_ops();
std::vector<const Op*> random_ops();
std::vector<const Op*> array_ops();

/// Throws with the op, the rule that was broken, and the operands' types.
[[noreturn]] void reject(const Node& node, std::string_view rule);
inline void expect(const Node& node, bool condition, std::string_view rule) {
  if (!condition) reject(node, rule);
}
/// Expects this many integers and sizes among the attributes.
void expect_attributes(const Node& node, std::size_t ints, std::size_t dims);
/// `attributes.ints[position]`, checked to be an axis of the first operand.
std::size_t axis_attribute(const Node& node, std::size_t position = 0);

/// The shape that all the operands broadcast to.
Shape broadcast_shape(const Node& node);
RowAxis broadcast_row_axis(const Node& node, std::span<const RowAxis> operands);
/// For an op that acts along its axis attributes only, and keeps the rank.
RowAxis row_axis_unless_acted_on(const Node& node, std::span<const RowAxis> operands);

/// The value of every element, if `x` is a constant of one element or a broadcast of one.
std::optional<double> fill_value(Expr x);
inline bool is_filled_with(const Expr& x, double value) { return fill_value(x) == value; }

/// The product of `sizes[begin]` up to `sizes[end]`.
inline std::int64_t product_of(const Sizes& sizes, std::size_t begin, std::size_t end) {
  std::int64_t product = 1;
  for (std::size_t axis = begin; axis < end; ++axis) product *= sizes[axis];
  return product;
}

inline void check_in_range(std::string_view what, std::int64_t index, std::int64_t count) {
  if (index < 0 || index >= count)
    fail(what, " is ", index, ", which is out of range: it must be at least 0 and below ", count);
}

/// Adds `count` elements of `from` to those of `to`, starting at the given offsets.
void add_elements(Tensor& to, std::int64_t to_offset, const Tensor& from, std::int64_t from_offset, std::int64_t count);

/// Gives the operands of an elementwise op one element type, and sizes that are known to broadcast.
struct Promotion {
  static std::vector<Expr> unify(std::string_view op, const Operand& a, const Operand& b, const Expr& condition = {});
  static std::optional<double> number(const Operand& x) {
    return x.is_number_ ? std::optional(static_cast<double>(x.number_)) : std::nullopt;
  }
};

}  // namespace gyre
