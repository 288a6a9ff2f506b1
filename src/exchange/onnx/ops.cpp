// Each op, other than a loop, in ONNX's ops.
#include <algorithm>
#include <numeric>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/ops/elementwise.hpp"
#include "core/ops/int8.hpp"
#include "exchange/onnx/int8.hpp"
#include "exchange/onnx/translate.hpp"

namespace gyre {
namespace {

using Name = OnnxBuilder::Name;

/// A node that is being translated.
struct Source {
  OnnxBuilder& onnx;
  const Node& node;

  Name operator[](std::size_t operand) const { return onnx(node.operands[operand]); }
  Name add(const char* op, std::vector<Name> inputs, std::vector<OnnxAttribute> attributes = {}) const {
    return onnx.add(op, std::move(inputs), std::move(attributes));
  }
  std::vector<Name> operands() const {
    std::vector<Name> names;
    for (const Expr& operand : node.operands) names.push_back(onnx(operand));
    return names;
  }
  const Shape& shape() const { return node.types[0].shape; }
  DType dtype() const { return node.types[0].dtype; }
  std::int64_t axis() const { return node.attributes.ints[0]; }
  const Dim& dim(std::size_t index) const { return node.attributes.dims[index]; }
  Name number(double value) const { return onnx.number(dtype(), value); }
};

[[noreturn]] void refuse(const Node& node, std::string_view reason) {
  fail<InputError>(node.layer.empty() ? "the model" : message("the layer \"", node.layer, '"'),
                   " cannot be exported to ONNX: ", reason);
}

Name log_of_one_plus(const Source& x) {
  // OpenVINO would turn log(exp(a) + 1) into its Softplus, which has no digits left near zero.
  const Name sum = x.add("Sub", {x[0], x.number(-1)});
  const Name logarithm = x.add("Log", {sum});
  // Puts back what the sum rounded away.
  const Name lost = x.add("Div", {x.add("Sub", {x[0], x.add("Sub", {sum, x.number(1)})}), sum});
  const Name small = x.add("Less", {x.add("Abs", {x[0]}), x.number(0.5)});
  return x.add("Where", {small, x.add("Add", {logarithm, lost}), logarithm});
}

/// Below zero, sigmoid(x) is exp(x) sigmoid(-x), and both factors keep their digits.
Name logistic(const Source& x) {
  if (!x.onnx.small_values.matter(x.node.output())) return x.add("Sigmoid", {x[0]});
  const Name tail = x.add("Exp", {x.add("Min", {x[0], x.number(0)})});
  return x.add("Mul", {tail, x.add("Sigmoid", {x.add("Abs", {x[0]})})});
}

/// In Gyre, a number beyond an integer type saturates, and NaN gives 0. ONNX has neither rule.
Name convert(const Source& x) {
  const Expr& operand = x.node.operands[0];
  const DType from = operand.dtype();
  const auto number = [&](double value) { return x.onnx.number(from, value); };
  const bool is_size = made_by(operand, op::symbol) || made_by(operand, op::size_value);
  if (from == int64 && x.dtype() == int32 && !is_size) {
    return x.onnx.cast(x.add("Clip", {x[0], number(-0x1p31), number(0x1p31 - 1)}), int32);
  }
  if (!is_floating(from) || !is_integer(x.dtype())) return x.onnx.cast(x[0], x.dtype());
  const double end = x.dtype() == int32 ? 0x1p31 : 0x1p63;
  const Name fits = x.add("Less", {x.add("Abs", {x[0]}), number(end)});
  const Name whole = x.onnx.cast(x.add("Where", {fits, x[0], number(0)}), x.dtype());
  const Name raised = x.add("Where", {x.add("LessOrEqual", {x[0], number(-end)}), x.number(-end), whole});
  return x.add("Where", {x.add("LessOrEqual", {number(end), x[0]}), x.number(end), raised});
}

Name error_function(const Source& x) {
  if (x.dtype() == float64) refuse(x.node, "ONNX Runtime has no erf in float64; cast its operand to float32");
  return x.add("Erf", {x[0]});
}

/// ONNX's quotient rounds towards zero, but its remainder has the divisor's sign.
Name floor_quotient(OnnxBuilder& onnx, const Name& a, const Name& b, DType dtype = int64) {
  const Name quotient = onnx.add("Div", {a, b});
  const Name rest = onnx.add("Sub", {a, onnx.add("Mul", {quotient, b})});
  const Name is_floor = onnx.add("Equal", {rest, onnx.add("Mod", {a, b})});
  return onnx.add("Where", {is_floor, quotient, onnx.add("Sub", {quotient, onnx.number(dtype, 1)})});
}

Name size_quotient(const Source& x) {
  const Name divisor = x.onnx.size(x.dim(1));
  if (x.dim(1).is_constant() && x.dim(1) != 0) return floor_quotient(x.onnx, x.onnx.size(x.dim(0)), divisor);
  const Name empty = x.add("Equal", {divisor, x.number(0)});
  const Name quotient = floor_quotient(x.onnx, x.onnx.size(x.dim(0)), x.add("Where", {empty, x.number(1), divisor}));
  return x.add("Where", {empty, x.number(0), quotient});
}

Name compare(const Source& x, const char* op) {
  if (x.node.operands[0].dtype() != boolean) return x.add(op, x.operands());
  return x.add(op, {x.onnx.cast(x[0], int32), x.onnx.cast(x[1], int32)});
}

Name count_up(const Source& x) {
  const Name range = x.add("Range", {x.onnx.size(0), x.onnx.size(x.dim(0)), x.onnx.size(1)});
  return x.dtype() == int64 ? range : x.onnx.cast(range, x.dtype());
}

Name multiply_by_matrix(const Source& x) {
  return x.add("MatMul", {x[0], x.node.attributes.ints[0] != 0 ? x.onnx.transpose(x[1], {1, 0}) : x[1]});
}

Name multiply_matrices(const Source& x) {
  Sizes swapped(x.shape().size());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped.back(), swapped[swapped.size() - 2]);
  const auto side = [&](std::size_t i) {
    return x.node.attributes.ints[i] != 0 ? x.onnx.transpose(x[i], swapped) : x[i];
  };
  return x.add("MatMul", {side(0), side(1)});
}

Name sum_outer_products(const Source& x) {
  const Shape& shape = x.node.operands[0].shape();
  const Dim rows = element_count(Shape(shape.begin(), shape.end() - 1));
  const auto side = [&](std::size_t i) { return x.onnx.reshape(x[i], {rows, x.shape()[i]}); };
  return x.add("MatMul", {x.onnx.transpose(side(0), {1, 0}), side(1)});
}

Name take_slice(const Source& x) {
  const Name part = x.onnx.slice(x[0], x.axis(), x.dim(0), x.dim(0) + x.dim(1));
  // ONNX shortens a slice that runs past the end.
  return can_fail(x.node) ? x.onnx.reshape(part, x.shape()) : part;
}

/// As a concatenation, which takes every type and empty tensors too.
Name pad_with_zeros(const Source& x) {
  const auto axis = static_cast<std::size_t>(x.axis());
  const auto zeros = [&](const Dim& count) {
    Shape shape = x.shape();
    shape[axis] = count;
    return x.add("Expand", {x.number(0), x.onnx.sizes(shape)});
  };
  const Dim after = x.dim(1) - x.dim(0) - x.node.operands[0].shape()[axis];
  return x.add("Concat", {zeros(x.dim(0)), x[0], zeros(after)}, {{"axis", x.axis()}});
}

/// ONNX would count a negative index from the end.
Name checked_indices(const Source& x) {
  const Expr& indices = x.node.operands[1];
  const Dim& count = x.node.operands[0].shape(static_cast<int>(x.axis()));
  return made_by(indices, op::check_index) ? x[1] : x.onnx.checked(indices, count, "an index");
}

Name scatter(const Source& x) {
  const auto axis = static_cast<std::size_t>(x.axis());
  Shape line(x.shape().size(), 1);
  Shape values = x.shape();
  line[axis] = values[axis] = element_count(x.node.operands[1].shape());
  const Name indices = x.add("Expand", {x.onnx.reshape(checked_indices(x), line), x.onnx.sizes(values)});
  return x.add("ScatterElements", {x[0], indices, x.onnx.reshape(x[2], values)},
               {{"axis", x.axis()}, {"reduction", "add"}});
}

// An endless array is a tensor of what has been written, which grows along its first axis.

Name extent_of(const Source& x, const Name& array) { return x.add("Shape", {array}, {{"end", 1}}); }

/// `extent` is a vector of one.
Name grown(const Source& x, const Name& array, const Name& extent) {
  const Name missing = x.add("Max", {x.add("Sub", {extent, extent_of(x, array)}), x.onnx.integers({0})});
  const Name shape = x.add("Concat", {missing, x.onnx.sizes(x.node.operands[0].shape())}, {{"axis", 0}});
  return x.add("Concat", {array, x.add("Expand", {x.number(0), shape})}, {{"axis", 0}});
}

Name new_array(const Source& x) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), 0);
  return x.add("Expand", {x.number(0), x.onnx.sizes(shape)});
}

Name read_or_change_array(const Source& x) {
  const bool reads = x.node.op == &op::array_read;
  const Name start = x.onnx.cast(x[1], int64);
  const Name begin =
      x.onnx.as_vector(x.onnx.checked(start, {int64, {}}, std::int64_t{1} << 48, "a position in an array"));
  const Name end = x.add("Add", {begin, x.onnx.sizes({reads ? x.dim(0) : x.node.operands[2].shape(0)})});
  const Name array = grown(x, x[0], end);
  const Name zero = x.onnx.integers({0});
  const auto part = [&](const Name& from, const Name& to) { return x.add("Slice", {array, from, to, zero}); };
  if (reads) return part(begin, end);
  const Name block = x.node.op == &op::array_add ? x.add("Add", {part(begin, end), x[2]}) : x[2];
  return x.add("Concat", {part(zero, begin), block, part(end, extent_of(x, array))}, {{"axis", 0}});
}

Name add_arrays(const Source& x) {
  return x.add("Add", {grown(x, x[0], extent_of(x, x[1])), grown(x, x[1], extent_of(x, x[0]))});
}

/// The ops that ONNX has as they are.
constexpr std::pair<const Op*, const char*> same_ops[] = {
    {&op::negate, "Neg"},      {&op::abs, "Abs"},           {&op::sign, "Sign"},
    {&op::logical_not, "Not"}, {&op::add, "Add"},           {&op::subtract, "Sub"},
    {&op::multiply, "Mul"},    {&op::divide, "Div"},        {&op::maximum, "Max"},
    {&op::minimum, "Min"},     {&op::equal, "Equal"},       {&op::logical_and, "And"},
    {&op::logical_or, "Or"},   {&op::identity, "Identity"}, {&op::stop_gradient, "Identity"}};

using In = const Source&;

#define GYRE_OP(name, arity, reference, simd, c_float, c_double, cuda, onnx, ...) \
  Name translate_##name(In node) {                                                \
    [[maybe_unused]] const Name a = node[0], b = node[(arity) - 1];               \
    return onnx;                                                                  \
  }
#include "core/ops/elementwise.inc"

constexpr std::pair<const Op*, Name (*)(In)> composed_ops[] = {
#define GYRE_OP(name, ...) {&op::name, translate_##name},
#include "core/ops/elementwise.inc"
    {&op::size_value, [](In x) { return x.onnx.size(x.dim(0)); }},
    {&op::size_floor_divide, size_quotient},
    {&op::size_larger, [](In x) { return x.add("Max", {x.onnx.size(x.dim(0)), x.onnx.size(x.dim(1))}); }},
    {&op::size_smaller, [](In x) { return x.add("Min", {x.onnx.size(x.dim(0)), x.onnx.size(x.dim(1))}); }},
    {&op::iota, count_up},
    {&op::cast, convert},
    {&op::floor_divide, [](In x) { return floor_quotient(x.onnx, x[0], x[1], x.dtype()); }},
    {&op::less, [](In x) { return compare(x, "Less"); }},
    {&op::less_equal, [](In x) { return compare(x, "LessOrEqual"); }},
    {&op::select, [](In x) { return x.onnx.where(x[0], x[1], x[2], x.dtype()); }},
    {&op::sum, [](In x) { return x.add("ReduceSum", {x[0], x.onnx.integers(x.node.attributes.ints)}); }},
    {&op::max, [](In x) { return x.add("ReduceMax", {x[0]}, {{"axes", x.node.attributes.ints}}); }},
    {&op::argmax, [](In x) { return x.add("ArgMax", {x[0]}, {{"axis", x.axis()}}); }},
    {&op::matmul, multiply_by_matrix},
    {&op::outer_sum, sum_outer_products},
    {&op::batch_matmul, multiply_matrices},
    {&op::reshape, [](In x) { return x.onnx.reshape(x[0], x.shape()); }},
    {&op::check_shape, [](In x) { return x.onnx.reshape(x[0], x.shape()); }},
    {&op::check_index, [](In x) { return x.onnx.checked(x.node.operands[0], x.dim(0), x.node.attributes.text); }},
    {&op::broadcast, [](In x) { return x.add("Expand", {x[0], x.onnx.sizes(x.shape())}); }},
    {&op::transpose, [](In x) { return x.onnx.transpose(x[0], x.node.attributes.ints); }},
    {&op::flip, [](In x) { return x.onnx.flip(x[0], x.axis()); }},
    {&op::slice, take_slice},
    {&op::pad, pad_with_zeros},
    {&op::concat, [](In x) { return x.add("Concat", x.operands(), {{"axis", x.axis()}}); }},
    {&op::gather, [](In x) { return x.add("Gather", {x[0], checked_indices(x)}, {{"axis", x.axis()}}); }},
    {&op::scatter_add, scatter},
    {&op::array_new, new_array},
    {&op::array_read, read_or_change_array},
    {&op::array_write, read_or_change_array},
    {&op::array_add, read_or_change_array},
    {&op::array_sum, add_arrays},
    {&op::array_extent, [](In x) { return x.onnx.reshape(extent_of(x, x[0]), {}); }}};

}  // namespace

Name translate_op(OnnxBuilder& onnx, const Node& node) {
  const Source source{onnx, node};
  if (is_int8(node)) {
    return node.op == &op::gather ? translate_int8_lookup(onnx, node.operands[0], checked_indices(source))
                                  : translate_int8_product(onnx, node);
  }
  for (const auto& [op, name] : same_ops) {
    if (op == node.op) return onnx.add(name, source.operands());
  }
  for (const auto& [op, translate] : composed_ops) {
    if (op == node.op) return translate(source);
  }
  refuse(node, message("ONNX has no op that computes Gyre's ", node.op->name));
}

}  // namespace gyre
