#include "core/ops/support.hpp"

#include <algorithm>
#include <cmath>

namespace gyre {
namespace {

DType promoted(std::string_view op, const Expr& a, const Expr& b) {
  const DType x = a.dtype();
  const DType y = b.dtype();
  if (is_floating(x) && is_floating(y) && x != y) fail(op, ": the operands are ", a, " and ", b, "; cast one of them");
  if (is_floating(x) || y == boolean) return x;
  return is_floating(y) || x == boolean ? y : std::max(x, y);
}

Expr number_beside(std::string_view op, long double number, const Expr& other, DType dtype) {
  if (is_floating(dtype)) return other.graph().full(dtype, {}, static_cast<double>(number));
  const bool whole = number == std::floor(number) && std::abs(number) <= (dtype == int32 ? 0x1p31L : 0x1p63L) - 1;
  if (!whole || (dtype == boolean && number != 0 && number != 1)) {
    fail(op, ": the number ", static_cast<double>(number), " does not fit beside ", other,
         "; cast that to another type");
  }
  return other.graph().constant(Tensor(static_cast<std::int64_t>(number)).cast(dtype));
}

/// Where two sizes meet that are not known to be equal, has them checked at run time.
void reconcile_sizes(std::string_view op, std::vector<Expr>& operands) {
  Shape common;  // From the last axis.
  for (const Expr& x : operands) {
    common.resize(std::max(common.size(), x.shape().size()), 1);
    for (int back = 0; back < x.rank(); ++back) {
      Dim& size = common[static_cast<std::size_t>(back)];
      const Dim& own = x.shape(-1 - back);
      if (size == 1 || (own != 1 && own.is_constant() && !size.is_constant())) size = own;
    }
  }
  for (Expr& x : operands) {
    Shape shape = x.shape();
    for (std::size_t back = 0; back < shape.size(); ++back) {
      Dim& own = shape[shape.size() - 1 - back];
      if (!own.is_constant()) own = common[back];
    }
    if (shape != x.shape()) x = require_shape(x, shape, message(op, ": an operand"));
  }
}

}  // namespace

void reject(const Node& node, std::string_view rule) {
  std::string operands;
  for (const Expr& operand : node.operands) operands += message(operands.empty() ? "; got " : " and ", operand);
  fail(node.op->name, ": ", rule, operands);
}

void expect_attributes(const Node& node, std::size_t ints, std::size_t dims) {
  expect(node, node.attributes.ints.size() == ints && node.attributes.dims.size() == dims,
         "its attributes are malformed");
}

std::size_t axis_attribute(const Node& node, std::size_t position) {
  const std::vector<std::int64_t>& ints = node.attributes.ints;
  expect(node, position < ints.size() && ints[position] >= 0 && ints[position] < node.operands[0].rank(),
         "an axis is out of range");
  return static_cast<std::size_t>(ints[position]);
}

Shape broadcast_shape(const Node& node) {
  Shape shape;
  for (const Expr& operand : node.operands) {
    const Shape& own = operand.shape();
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      Dim& size = shape[shape.size() - own.size() + axis];
      if (size == 1) size = own[axis];
      expect(node, own[axis] == 1 || own[axis] == size, "counting from the last axis, sizes must be equal or 1");
    }
  }
  return shape;
}

RowAxis broadcast_row_axis(const Node& node, std::span<const RowAxis> operands) {
  const Expr result = node.output();
  RowAxis common = rows_shared;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] == rows_shared) continue;
    const Expr& operand = node.operands[i];
    const RowAxis axis = operands[i] + result.rank() - operand.rank();
    if ((common != rows_shared && axis != common) || operand.shape(operands[i]) != result.shape(axis))
      return rows_mixed;
    common = axis;
  }
  return common;
}

RowAxis row_axis_unless_acted_on(const Node& node, std::span<const RowAxis> operands) {
  const RowAxis axis = broadcast_row_axis(node, operands);
  return std::ranges::count(node.attributes.ints, axis) > 0 ? rows_mixed : axis;
}

std::optional<double> fill_value(Expr x) {
  while (made_by(x, op::broadcast) || made_by(x, op::reshape)) x = x.node()->operands[0];
  if (!made_by(x, op::constant) || x.node()->attributes.tensor.size() != 1) return std::nullopt;
  return x.node()->attributes.tensor.item<double>();
}

void add_elements(Tensor& to, std::int64_t to_offset, const Tensor& from, std::int64_t from_offset,
                  std::int64_t count) {
  with_type(to.dtype(), [&]<class T>(T) {
    T* out = elements<T>(to) + to_offset;
    const T* in = elements<T>(from) + from_offset;
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(out[i] + in[i]);
  });
}

std::vector<Expr> Promotion::unify(std::string_view op, const Operand& a, const Operand& b, const Expr& condition) {
  std::vector<Expr> operands{a.value_, b.value_};
  if (a.is_number_ && b.is_number_) {
    if (!condition.defined()) fail(op, ": both operands are numbers; make one a constant of the graph");
    operands = {number_beside(op, a.number_, condition, float32), number_beside(op, b.number_, condition, float32)};
  } else if (a.is_number_) {
    operands[0] = number_beside(op, a.number_, b.value_, b.value_.dtype());
  } else if (b.is_number_) {
    operands[1] = number_beside(op, b.number_, a.value_, a.value_.dtype());
  }
  const DType dtype = promoted(op, operands[0], operands[1]);
  for (Expr& operand : operands) operand = cast(operand, dtype);
  if (condition.defined()) operands.push_back(condition);
  reconcile_sizes(op, operands);
  return operands;
}

}  // namespace gyre
