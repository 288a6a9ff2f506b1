#include "exchange/c/ops.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/graph/evaluate.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/ops/int8.hpp"
#include "exchange/c/forms.hpp"
#include "exchange/c/int8.hpp"
#include "exchange/c/text.hpp"

namespace gyre::c {
namespace {

/// Positions are `int`s.
constexpr double max_elements = 1 << 28;
/// A sum is kept in this many parts, since a compiler may not reorder one to vectorise it.
constexpr std::int64_t lanes = 8;
/// The outputs of a product that are summed at once. They fit in eight vector registers.
constexpr std::int64_t product_block = 64;
/// The same for a chip without vectors, which has 32 floating-point registers.
constexpr std::int64_t scalar_block = 16;

std::string typed_helper(std::string_view name, DType dtype) {
  return message("$_", name, '_', plain_word(type_name(dtype)));
}

bool can_overflow(DType from, DType to) { return is_floating(from) || (from == int64 && to == int32); }

/// Empty for an op that has none.
std::string elementwise_pattern(const Node& node) {
  static const std::map<const Op*, const char*> operators{
      {&op::add, "(# + #)"},      {&op::subtract, "(# - #)"},    {&op::multiply, "(# * #)"},
      {&op::divide, "(# / #)"},   {&op::less, "(# < #)"},        {&op::less_equal, "(# <= #)"},
      {&op::equal, "(# == #)"},   {&op::logical_and, "(# & #)"}, {&op::logical_or, "(# | #)"},
      {&op::logical_not, "(!#)"}, {&op::negate, "(-#)"}};
  const Op* op = node.op;
  const auto among = [&](std::initializer_list<const Op*> ops) { return std::ranges::count(ops, op) > 0; };
  const DType dtype = node.types[0].dtype;
  const char* arguments = op->arity == 1 ? "(#)" : op->arity == 2 ? "(#, #)" : "(#, #, #)";
  if (const auto* form = std::ranges::find(function_forms, op, &Form::op); form != std::end(function_forms))
    return form->needs_helper(dtype) ? typed_helper(op->name, dtype) + arguments : std::string(form->text(dtype));
  if (among({&op::add, &op::subtract, &op::multiply, &op::negate}) && is_integer(dtype))
    return typed_helper(op->name, dtype) + arguments;
  if (const auto found = operators.find(op); found != operators.end()) return found->second;
  if (op == &op::cast && is_integer(dtype) && can_overflow(node.operands[0].dtype(), dtype))
    return typed_helper("to_" + plain_word(type_name(dtype)), node.operands[0].dtype()) + arguments;
  if (op == &op::cast) return dtype == boolean ? "(# != 0)" : message("((", type_name(dtype), ")#)");
  if (op == &op::abs && is_floating(dtype)) return dtype == float32 ? "fabsf(#)" : "fabs(#)";
  if (among({&op::abs, &op::sign, &op::maximum, &op::minimum, &op::floor_divide, &op::select}))
    return typed_helper(op->name, dtype) + arguments;
  return {};
}

Value number(DType dtype, double value) { return Value::constant(Tensor::full(dtype, {}, value)); }

/// `shape` is that of `terms`, with 1 for each axis that is summed, or searched if `largest`.
Value reduce(Code& code, const Value& terms, const Sizes& shape, bool largest = false) {
  if (!shape.empty() && shape.back() == 1 && terms.shape.back() > lanes && terms.shape.back() % lanes == 0) {
    Sizes split = terms.shape;
    split.back() /= lanes;
    split.push_back(lanes);
    Sizes parts = shape;
    parts.push_back(lanes);
    const Value partial = reduce(code, *terms.reshaped(split), parts, largest);
    parts.back() = 1;
    return *reduce(code, partial, parts, largest).reshaped(shape);
  }
  const DType dtype = terms.dtype;
  Value result = code.allocate(dtype, shape);
  const double lowest = is_floating(dtype) ? -std::numeric_limits<double>::infinity()
                        : dtype == boolean ? 0
                        : dtype == int32   ? -0x1p31
                                           : -0x1p63;
  code.assign(result, number(dtype, largest ? lowest : 0));
  const Value each = result.broadcast(terms.shape);
  if (largest) {
    code.for_each(message("# = ", typed_helper("maximum", dtype), "(#, #);"), {each, each, terms});
  } else {
    code.for_each("# += #;", {each, terms});
  }
  return result;
}

/// Of `[..., m, k]` and `[..., k, n]`, by a sum over `[..., m, k, n]`.
Value plain_product(Code& code, const Value& a, const Value& b) {
  Sizes left = a.shape;
  left.push_back(1);
  Sizes right = b.shape;
  right.insert(right.end() - 2, 1);
  Sizes all = left;
  all.back() = right.back();
  const Value terms =
      Value::combined(a.dtype, all, "(# * #)", {*code.stored(a).reshaped(left), *code.stored(b).reshaped(right)});
  all[all.size() - 2] = 1;
  return reduce(code, terms, all);
}

/// Of `[rows, k]` and `[k, n]`. The innermost loop runs along a row of weights, so that no sum is reordered.
Value matrix_product(Code& code, const Value& input, const Value& matrix) {
  const std::int64_t rows = input.shape[0];
  const std::int64_t depth = input.shape[1];
  const std::int64_t width = matrix.shape[1];
  const DType dtype = input.dtype;
  if (rows * depth * width == 0) return number(dtype, 0).broadcast({rows, width});
  const Value x = code.stored(input);
  if (depth == 1) return Value::combined(dtype, {rows, width}, "(# * #)", {x, code.stored(matrix)});
  if (width < lanes) {
    const Value terms = Value::combined(dtype, {rows, width, depth}, "(# * #)",
                                        {*x.reshaped({rows, 1, depth}), code.dense(matrix.transposed({1, 0}))});
    return reduce(code, terms, {rows, width, 1});
  }
  const Value weights = code.dense(matrix);
  Value result = code.allocate(dtype, {rows, width});
  const auto write_blocks = [&](const std::string& row, std::int64_t first, std::int64_t count, std::int64_t size,
                                bool unrolled) {
    if (count * size == 0) return;
    const Value from = *weights.sliced(1, first, count * size).reshaped({depth, count, size});
    const Value to = *result.at(0, row).sliced(0, first, count * size).reshaped({count, size});
    const Value sums = Value::in(std::make_shared<Buffer>(Buffer{"sums", dtype, size}), {size});
    // The sums stay in registers only if each loop over them is unrolled.
    const auto for_each_sum = [&](std::string_view pattern, const std::vector<Value>& values) {
      if (unrolled && size > 1) code.line(message("#pragma GCC unroll ", size));
      code.for_each(pattern, values);
    };
    code.repeat(count, [&](const std::string& block) {
      code.block("", [&] {
        code.line(message(type_name(dtype), " sums[", size, "] = {0};"));
        code.repeat(depth, [&](const std::string& k) {
          for_each_sum("# += # * #;", {sums, x.at(0, row).at(0, k), from.at(0, k).at(0, block)});
        });
        for_each_sum("# = #;", {to.at(0, block), sums});
      });
    });
  };
  const auto write_rows = [&](std::int64_t block, bool unrolled) {
    code.repeat(rows, [&](const std::string& row) {
      write_blocks(row, 0, width / block, block, unrolled);
      write_blocks(row, width - width % block, 1, width % block, unrolled);
    });
  };
  code.line("#ifdef $_no_vectors");
  write_rows(scalar_block, /*unrolled=*/true);
  code.line("#else");
  write_rows(product_block, /*unrolled=*/false);
  code.line("#endif");
  return result;
}

Value as_rows(Code& code, const Value& x) {
  return code.reshaped(x, {Value{.shape = {x.shape.begin(), x.shape.end() - 1}}.size(), x.shape.back()});
}

Value turned_if(std::int64_t flag, const Value& x) {
  Sizes order(x.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (flag != 0) std::swap(order[order.size() - 2], order.back());
  return x.transposed(order);
}

Value write_argmax(Code& code, const Value& operand, std::size_t axis, const Sizes& shape) {
  const Value x = code.stored(operand);
  const Value best = code.copy(x.sliced(axis, 0, 1));
  Value result = code.copy(number(int64, 0).broadcast(shape));
  code.repeat(x.shape[axis], [&](const std::string& i) {
    const Value next = *x.at(axis, i).reshaped(shape);
    // The first NaN wins.
    const Value wins = is_floating(x.dtype)
                           ? Value::combined(boolean, shape, "# == # && !(# <= #)", {best, best, next, best})
                           : Value::combined(boolean, shape, "# > #", {next, best});
    code.for_each(message("if (#) { # = #; # = ", i, "; }"), {wins, best, next, result});
  });
  return result;
}

/// Notes a fault for an index that is out of range, and gives 0 in its place.
Value checked(Code& code, const Value& indices, std::int64_t count) {
  const Value stored = code.stored(indices);
  const Value valid =
      Value::combined(boolean, indices.shape, message("((unsigned long long)# < ", count, "u)"), {stored});
  code.require(valid);
  return code.copy(Value::combined(indices.dtype, indices.shape, "(# ? # : 0)", {valid, stored}));
}

/// The tensor of indices that are constants, and all below `count`. Else null.
const Tensor* valid_constant_indices(const Expr& indices, std::int64_t count) {
  if (!made_by(indices, op::constant)) return nullptr;
  const Tensor& tensor = indices.node()->attributes.tensor;
  const auto is_valid = [&](std::int64_t index) { return index >= 0 && index < count; };
  return std::ranges::all_of(tensor.to_vector<std::int64_t>(), is_valid) ? &tensor : nullptr;
}

/// Calls `move` with each row that is indexed, and the part of `values` that belongs to it.
void for_each_index(Code& code, const Node& node, const Value& table, const Value& indices, const Value& values,
                    const std::function<void(const Value&, const Value&)>& move) {
  const auto axis = static_cast<std::size_t>(node.attributes.ints[0]);
  const Tensor* known = valid_constant_indices(node.operands[1], table.shape[axis]);
  const Value valid =
      known != nullptr ? Value::constant(known->cast(int32)) : checked(code, indices, table.shape[axis]);
  const Value rows = code.reshaped(valid, {indices.size()});
  Sizes shape = table.shape;
  shape[axis] = indices.size();
  const Value parts = code.reshaped(values, shape);
  code.repeat(indices.size(),
              [&](const std::string& i) { move(table.at(axis, code.element(rows.at(0, i))), parts.at(axis, i)); });
}

std::int64_t fixed_size(const Node& node, const Dim& size) {
  if (!size.is_constant()) refuse(node, "it has a size that depends on the data, and C needs all sizes in advance");
  return size.value();
}

/// The attribute `begin` of a slice or a pad, once the part is known to lie within the whole.
std::int64_t begin_of_part(const Node& node, std::int64_t part, std::int64_t whole) {
  const std::int64_t begin = fixed_size(node, node.attributes.dims[0]);
  if (begin < 0 || begin + part > whole) refuse(node, message("its ", node.op->name, " lies outside the value"));
  return begin;
}

std::optional<Value> write_layout_op(Code& code, const Node& node, const std::vector<Value>& x, const Sizes& shape) {
  const Op* op = node.op;
  if (op == &op::check_index) return checked(code, x[0], fixed_size(node, node.attributes.dims[0]));
  if (op->traits.view) {
    if (x[0].size() != Value{.shape = shape}.size()) refuse(node, message(x[0].shape, " cannot become ", shape));
    return code.reshaped(x[0], shape);
  }
  if (op == &op::broadcast) return code.stored(x[0]).broadcast(shape);
  if (op == &op::transpose) return x[0].transposed(node.attributes.ints);
  if (node.attributes.ints.empty()) return std::nullopt;
  const auto axis = static_cast<std::size_t>(node.attributes.ints[0]);
  if (op == &op::flip) return x[0].flipped(axis);
  if (op == &op::slice) return x[0].sliced(axis, begin_of_part(node, shape[axis], x[0].shape[axis]), shape[axis]);
  if (op == &op::pad) {
    Value result = code.copy(number(x[0].dtype, 0).broadcast(shape));
    code.assign(result.sliced(axis, begin_of_part(node, x[0].shape[axis], shape[axis]), x[0].shape[axis]), x[0]);
    return result;
  }
  if (op == &op::concat) {
    Value result = code.allocate(x[0].dtype, shape);
    std::int64_t begin = 0;
    for (const Value& part : x) {
      code.assign(result.sliced(axis, begin, part.shape[axis]), part);
      begin += part.shape[axis];
    }
    return result;
  }
  if (op == &op::gather) {
    const Tensor* known = valid_constant_indices(node.operands[1], x[0].shape[axis]);
    if (known != nullptr && x[0].gathered(axis, *known)) return code.stored(x[0]).gathered(axis, *known);
    Value result = code.allocate(x[0].dtype, shape);
    for_each_index(code, node, x[0], x[1], result, [&](const Value& row, const Value& to) { code.assign(to, row); });
    return result;
  }
  if (op == &op::scatter_add) {
    Value result = code.copy(x[0]);
    for_each_index(code, node, result, x[1], x[2],
                   [&](const Value& row, const Value& term) { code.for_each("# += #;", {row, term}); });
    return result;
  }
  return std::nullopt;
}

/// A product or an embedding.
Value write_int8_op(Code& code, const Node& node, const std::vector<Value>& x, const Sizes& shape) {
  const bool is_embedding = node.op == &op::gather;
  const Expr& constant = node.operands[is_embedding ? 0 : 1];
  if (!made_by(constant, op::constant)) refuse(node, "its int8 weights are computed; give it to quantize's --skip");
  const Tensor& weights = constant.node()->attributes.tensor;
  if (is_embedding) {
    Value result = code.allocate(float32, shape);
    for_each_index(code, node, int8_table(code, weights), x[1], result,
                   [&](const Value& row, const Value& to) { code.assign(to, row); });
    return result;
  }
  const std::int64_t depth = weights.shape().back();
  const std::int64_t groups = weights.size() / depth / shape.back();
  const Value lines = code.reshaped(x[0], {groups, x[0].size() / depth / groups, depth});
  return code.reshaped(write_int8_product(code, lines, weights), shape);
}

}  // namespace

void refuse(const Node& node, const std::string& reason) {
  fail<InputError>(node.layer.empty() ? "the model" : "the layer " + in_quotes(node.layer),
                   " cannot be exported to C: ", reason);
}

Sizes fixed_shape(const Node& node, const Expr& x) {
  if (type_of(x).array) refuse(node, "it keeps a list or an array that grows, and the C code has no heap");
  Sizes shape;
  double elements = 1;
  for (const Dim& size : x.shape()) elements *= static_cast<double>(shape.emplace_back(fixed_size(node, size)));
  if (elements > max_elements) refuse(node, message("a value of the shape ", shape, " is too large"));
  return shape;
}

bool is_size_op(const Node& node) {
  return node.op == &op::size_value || node.op == &op::size_larger || node.op == &op::size_smaller;
}

Value write_op(Code& code, const Node& node, const std::vector<Value>& operands) {
  const Op* op = node.op;
  const Sizes shape = fixed_shape(node, node.output());
  const DType dtype = node.types[0].dtype;
  const std::vector<std::int64_t>& ints = node.attributes.ints;
  if (Value{.shape = shape}.size() == 0) return number(dtype, 0).broadcast(shape);
  if (op == &op::iota) return Value::constant(evaluate(node.outputs(), {})[0]);
  if (op == &op::size_value) return operands[0];
  if (is_size_op(node)) {
    return Value::combined(int64, {}, typed_helper(op == &op::size_larger ? "maximum" : "minimum", int64) + "(#, #)",
                           operands);
  }
  std::vector<Value> x = operands;
  if (op == &op::floor_divide) {
    x[1] = code.stored(x[1]);
    code.require(Value::combined(boolean, x[1].shape, "(# != 0)", {x[1]}));
    x[1] = Value::combined(dtype, x[1].shape, "(# != 0 ? # : 1)", {x[1], x[1]});
  }
  if (const std::string pattern = elementwise_pattern(node); !pattern.empty()) {
    for (Value& operand : x) {
      if (operand.size() < Value{.shape = shape}.size()) operand = code.stored(operand);
    }
    return Value::combined(dtype, shape, pattern, x);
  }
  if (op == &op::sum || op == &op::max) return reduce(code, x[0], shape, op == &op::max);
  if (op == &op::argmax && x[0].size() > 0) return write_argmax(code, x[0], ints[0], shape);
  if (is_int8(node) && x[0].size() > 0) return write_int8_op(code, node, x, shape);
  if (op == &op::matmul)
    return code.reshaped(matrix_product(code, as_rows(code, x[0]), turned_if(ints[0], x[1])), shape);
  if (op == &op::outer_sum) {
    return code.reshaped(matrix_product(code, turned_if(1, as_rows(code, x[0])), as_rows(code, x[1])), shape);
  }
  if (op == &op::batch_matmul) {
    return code.reshaped(plain_product(code, turned_if(ints[0], x[0]), turned_if(ints[1], x[1])), shape);
  }
  if (const std::optional<Value> moved = write_layout_op(code, node, x, shape)) return *moved;
  refuse(node, message("it uses the op ", op->name, ", which has no C form"));
}

}  // namespace gyre::c
