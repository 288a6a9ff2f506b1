#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/graph/node.hpp"

namespace gyre {

class Backward;

/// What an op's reference kernel sees. The result has its final shape but holds anything, except that under
/// `updates_operand` it starts as the first operand, which must then not be read. A new array starts empty.
struct Evaluation {
  const Node& node;
  std::span<const Tensor* const> operands;
  /// The values of `attributes.dims`.
  std::span<const std::int64_t> dims;
  Tensor& result;
  /// For a `divisible` op: which share of the work to do. The shares may run at once.
  int part = 0;
  int parts = 1;

  const Tensor& operand(std::size_t index) const { return *operands[index]; }
  /// This share of `total` items, as its first and the one after its last.
  std::pair<std::int64_t, std::int64_t> share_of(std::int64_t total) const {
    return {total * part / parts, total * (part + 1) / parts};
  }
  std::int64_t integer(std::size_t index) const { return node.attributes.ints[index]; }
};

/// How a value relates to the rows of a batch: the axis that they lie along, or one of these.
using RowAxis = int;
/// It depends on no row.
constexpr RowAxis rows_shared = -1;
/// It is a sum of one term for each row.
constexpr RowAxis rows_summed = -2;
constexpr RowAxis rows_mixed = -3;

/// A primitive: its shape rule, reference kernel, derivative and traits.
struct Op {
  struct Traits {
    /// Each element of the result depends on the same element of each operand, after broadcasting.
    bool elementwise = false;
    /// The result is the first operand's memory under another shape.
    bool view = false;
    /// Cheaper to compute again than to store for the gradient.
    bool cheap = false;
    /// Throws for some values, so it may not run where the user's program would not have run it.
    bool may_fail = false;
    /// The result is the first operand with a part changed, and may take over its memory.
    bool updates_operand = false;
    /// Its evaluation can be shared among threads.
    bool divisible = false;
  };

  std::string_view name;
  /// -1 for any number.
  int arity = 0;
  /// Checks operands and attributes, which may come from a file, and gives the result's type.
  Type (*infer)(const Node&) = nullptr;
  /// Null for leaves and for ops with a body, which an interpreter handles itself.
  void (*evaluate)(const Evaluation&) = nullptr;
  /// Null where no gradient flows.
  void (*differentiate)(Backward&) = nullptr;
  Traits traits;
  /// The result's row axis, when some operands have one and the rest are shared. Null if the op mixes rows.
  RowAxis (*row_axis)(const Node&, std::span<const RowAxis> operands) = nullptr;
};

/// Whether running the node could throw: by its op's nature, or because sizes that it relates are not known yet.
bool can_fail(const Node& node);

/// Null for an unknown name.
const Op* find_op(std::string_view name);
std::span<const Op* const> all_ops();

// The ops that a pass, a back end or an exporter knows by name, each with its attributes. Any other stays in its file.
namespace op {

// leaves.cpp
extern const Op input;       // text: name; dtype; dims: shape
extern const Op symbol;      // text: name. An int64 scalar that inputs' shapes decide.
extern const Op variable;    // variable; dtype; dims: shape
extern const Op constant;    // tensor
extern const Op parameter;   // A body's placeholder; see `make_parameter`.
extern const Op size_value;  // dims: {size}. An int64 scalar.
extern const Op size_floor_divide, size_larger, size_smaller;  // dims: {a, b}
extern const Op iota;                                          // dtype; dims: {count}

// unary.cpp
extern const Op negate, abs, sign, floor, sqrt, rsqrt, exp, log, log1p, sin, cos, erf, tanh, sigmoid, logical_not;
extern const Op cast;  // dtype

// binary.cpp
extern const Op add, subtract, multiply, divide, floor_divide, pow, maximum, minimum;
extern const Op less, less_equal, equal, logical_and, logical_or;
extern const Op tanh_slope;     // (g, y): g (1 - y y)
extern const Op sigmoid_slope;  // (g, y): g y (1 - y)
extern const Op select;

// reduce.cpp. Reduced axes stay, with size 1.
extern const Op sum, max;  // ints: ascending axes
extern const Op argmax;    // ints: {axis}

// product.cpp
extern const Op matmul;        // ([..., k], [k, n]); ints: {whether the matrix is given as [n, k]}
extern const Op outer_sum;     // ([..., m], [..., n]): [m, n], summed over the leading axes
extern const Op batch_matmul;  // ([..., m, k], [..., k, n]); ints: {transpose a, transpose b}

// views.cpp
extern const Op identity, stop_gradient;
extern const Op reshape;      // dims: shape
extern const Op check_shape;  // dims: shape; text: what is checked
extern const Op check_index;  // dims: {count}; text: what is checked

// layout.cpp
extern const Op broadcast;  // dims: shape
extern const Op transpose;  // ints: order
extern const Op flip;       // ints: {axis}
extern const Op slice;      // ints: {axis}; dims: {begin, size}
extern const Op pad;        // ints: {axis}; dims: {begin, size of the result}
extern const Op concat;     // ints: {axis}

// index.cpp
extern const Op gather;       // (table, indices); ints: {axis}
extern const Op scatter_add;  // (table, indices, values); ints: {axis}

// random.cpp
extern const Op mix_key;  // (key, number), int64 scalars
extern const Op uniform;  // (key, first row); dtype; dims: shape

// array.cpp
extern const Op array_new;     // dtype; dims: the shape of an element
extern const Op array_read;    // (array, start); dims: {count}
extern const Op array_write;   // (array, start, block)
extern const Op array_add;     // (array, start, block)
extern const Op array_sum;     // (array, array)
extern const Op array_extent;  // (array). An int64 scalar past which all is zero.

// Ops with a body.
extern const Op loop;             // loop; see `make_loop`
extern const Op custom_gradient;  // gradient. No compiled or saved graph holds one.

}  // namespace op

// Endless arrays, the base of `TensorArray` and `List`. Blocks are `[count, element...]` and starts are integer
// scalars.
Expr array_read(const Expr& array, const Expr& start, const Dim& count);
Expr array_write(const Expr& array, const Expr& start, const Expr& block);

}  // namespace gyre
