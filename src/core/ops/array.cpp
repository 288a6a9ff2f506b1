// Endless arrays. All these ops are linear, so a derivative needs positions and never contents.
#include <algorithm>

#include "core/ops/checks.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

const Type& array_operand(const Node& node) {
  expect(node, type_of(node.operands[0]).array, "the first operand must be an array");
  return type_of(node.operands[0]);
}

Type block_type(const Node& node, const Dim& count) {
  const Type& start = type_of(node.operands[1]);
  expect(node, is_integer(start.dtype) && start.shape.empty() && !start.array,
         "the position must be an integer scalar");
  Type type{array_operand(node).dtype, array_operand(node).shape};
  type.shape.insert(type.shape.begin(), count);
  return type;
}

std::int64_t element_size(const Tensor& array) { return product_of(array.shape(), 1, array.shape().size()); }

std::int64_t start_of(const Evaluation& e) { return checked_array_position(e.operand(1)); }

std::byte* element_at(const Tensor& array, std::int64_t index) {
  return TensorStorage::data(array) + static_cast<std::size_t>(index * element_size(array)) * size_of(array.dtype());
}

Type new_type(const Node& node) { return {node.attributes.dtype, node.attributes.dims, true}; }
void leave_empty(const Evaluation& /*evaluation*/) {}

Type read_type(const Node& node) {
  expect_attributes(node, 0, 1);
  return block_type(node, node.attributes.dims[0]);
}

void evaluate_read(const Evaluation& e) {
  const Tensor& array = e.operand(0);
  const std::int64_t begin = std::min(start_of(e), array.shape()[0]);
  const std::int64_t end = std::min(begin + e.dims[0], array.shape()[0]);
  if (end - begin < e.dims[0]) fill_with_zeros(e.result);
  std::copy(element_at(array, begin), element_at(array, end), TensorStorage::data(e.result));
}

void differentiate_read(Backward& b) {
  b.add(0, apply(op::array_add, {zeros_of(b.result().graph(), type_of(b.operand(0))), b.operand(1), b.gradient()}));
}

Type write_type(const Node& node) {
  const Expr& block = node.operands[2];
  expect(node, block.rank() > 0 && type_of(block) == block_type(node, block.shape(0)),
         "the block must hold elements of the array's type and shape");
  return array_operand(node);
}

void evaluate_write(const Evaluation& e) {
  TensorStorage::grow(e.result, start_of(e) + e.operand(2).shape()[0]);
  copy_bytes(element_at(e.result, start_of(e)), e.operand(2).bytes().data(), e.operand(2).bytes().size());
}

void add_block(Tensor& array, std::int64_t start, const Tensor& block) {
  TensorStorage::grow(array, start + block.shape()[0]);
  add_elements(array, start * element_size(array), block, 0, block.size());
}

void evaluate_add(const Evaluation& e) { add_block(e.result, start_of(e), e.operand(2)); }

void differentiate_write_or_add(Backward& b) {
  const Expr& block = b.operand(2);
  // The read comes first, so that the write after it can be done in place.
  b.add(2, array_read(b.gradient(), b.operand(1), block.shape(0)));
  b.add(0, b.node().op == &op::array_add ? b.gradient() : array_write(b.gradient(), b.operand(1), zeros_like(block)));
}

Type sum_type(const Node& node) {
  expect(node, array_operand(node) == type_of(node.operands[1]), "the arrays must have one type");
  return array_operand(node);
}

void evaluate_array_sum(const Evaluation& e) { add_block(e.result, 0, e.operand(1)); }

void differentiate_array_sum(Backward& b) {
  b.add(0, b.gradient());
  b.add(1, b.gradient());
}

Type extent_type(const Node& node) {
  array_operand(node);
  return {int64, {}};
}

void evaluate_extent(const Evaluation& e) { *elements<std::int64_t>(e.result) = e.operand(0).shape()[0]; }

constexpr Op::Traits updates{.may_fail = true, .updates_operand = true};

}  // namespace

std::int64_t checked_array_position(const Tensor& position) {
  check_in_range("a position in an array", integer_at(position), std::int64_t{1} << 48);
  return integer_at(position);
}

const Op op::array_new{"array_new", 0, new_type, leave_empty, nullptr, {.cheap = true}};
const Op op::array_read{"array_read", 2, read_type, evaluate_read, differentiate_read, {.may_fail = true}};
const Op op::array_write{"array_write", 3, write_type, evaluate_write, differentiate_write_or_add, updates};
const Op op::array_add{"array_add", 3, write_type, evaluate_add, differentiate_write_or_add, updates};
const Op op::array_sum{
    "array_sum", 2, sum_type, evaluate_array_sum, differentiate_array_sum, {.updates_operand = true}};
const Op op::array_extent{"array_extent", 1, extent_type, evaluate_extent};

std::vector<const Op*> array_ops() {
  return {&op::array_new, &op::array_read, &op::array_write, &op::array_add, &op::array_sum, &op::array_extent};
}

Expr array_read(const Expr& array, const Expr& start, const Dim& count) {
  return apply(op::array_read, {array, start}, {.dims = {count}});
}

Expr array_write(const Expr& array, const Expr& start, const Expr& block) {
  return apply(op::array_write, {array, start, block});
}

Expr zeros_of(Graph& graph, const Type& type) {
  if (!type.array) return graph.zeros(type.dtype, type.shape);
  return make_node(graph, op::array_new, {}, {.dims = type.shape, .dtype = type.dtype}).output();
}

}  // namespace gyre
