// An op that only moves elements is run by its own reference kernel, on their addresses. One whose operands are
// constants is run on those. Only the rest become instructions.
#include "compile/flat/flat_values.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compile/flat/flat_int8.hpp"
#include "compile/rows/node_rows.hpp"
#include "core/ops/int8.hpp"
#include "core/ops/support.hpp"
#include "core/ops/walk.hpp"

namespace gyre {
namespace {

/// Bounds the time and the memory to compile.
constexpr std::int64_t max_flat_elements = 1 << 22;
/// Beyond these, threads and cache blocking gain more than a flat program saves.
constexpr std::int64_t max_flat_multiply_adds = 1 << 26;
constexpr std::int64_t max_flat_dot_terms = 1 << 17;

[[noreturn]] void refuse(const Node& node) { fail("a flat program cannot compute this ", node.op->name); }

Tensor run_reference(const Node& node, const std::vector<Tensor>& operands, const FlatInstance& instance, DType dtype) {
  std::vector<const Tensor*> pointers;
  pointers.reserve(operands.size());
  for (const Tensor& operand : operands) pointers.push_back(&operand);
  Tensor result;
  if (node.op->traits.updates_operand) {
    TensorStorage::assign(result, operands[0]);
  } else if (!node.op->traits.view) {
    result = Tensor::zeros(dtype, instance.shape);
  }
  node.op->evaluate({node, pointers, instance.dims, result});
  return result;
}

bool share_elements(const FlatValue& a, const FlatValue& b) {
  return a.is_constant == b.is_constant && a.tensor.bytes().data() == b.tensor.bytes().data() &&
         a.tensor.shape() == b.tensor.shape();
}

/// Copies `source`, broadcast to `shape`, with its axes in `order`, or in their own if that is empty.
void copy_in_order(const Tensor& source, const Sizes& shape, const Sizes& order, void* to) {
  const Strides own = broadcast_strides(source.shape(), shape.size());
  Strides strides = own;
  Sizes sizes = shape;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    strides[axis] = own[order[axis]];
    sizes[axis] = shape[order[axis]];
  }
  copy_strided(sizes, size_of(source.dtype()), static_cast<std::byte*>(to), broadcast_strides(sizes, sizes.size()),
               source.bytes().data(), strides);
}

Sizes axis_order(std::size_t rank, bool swaps_last_two) {
  Sizes order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (swaps_last_two) std::swap(order[rank - 1], order[rank - 2]);
  return order;
}

}  // namespace

void FlatLowering::spend(std::int64_t elements) {
  if (elements > max_flat_elements - spent_) fail("a flat program would be too large");
  spent_ += elements;
}

Tensor FlatLowering::addresses(const FlatValue& value) {
  if (!value.is_constant) return value.tensor;
  spend(value.tensor.size());
  Addresses all;
  for (const float number : value.tensor.to_vector<float>()) all.push_back(builder_.constant(number));
  return Tensor::of(value.tensor.shape(), all);
}

void FlatLowering::append(Addresses& to, const FlatValue& value, const Sizes& shape, const Sizes& order) {
  const std::int64_t count = checked_count(shape);
  spend(count);
  to.resize(to.size() + count);
  if (count > 0) copy_in_order(addresses(value), shape, order, &to[to.size() - count]);
}

FlatValue FlatLowering::input(const Sizes& shape) {
  spend(checked_count(shape));
  return {Tensor::of(shape, builder_.input(checked_count(shape)))};
}

void FlatLowering::output(const FlatValue& value) { builder_.output(addresses(value).values<std::int32_t>()); }

FlatValue FlatLowering::element(const FlatValue& value, std::int64_t index) {
  const Sizes& shape = value.tensor.shape();
  Tensor part = Tensor::zeros(value.tensor.dtype(), {shape.begin() + 1, shape.end()});
  spend(part.size());
  const std::span<std::byte> bytes = part.mutable_bytes();
  copy_bytes(bytes.data(), value.tensor.bytes().data() + index * std::ssize(bytes), bytes.size());
  return {part, value.is_constant};
}

FlatValue FlatLowering::stacked(const std::vector<FlatValue>& elements) {
  Addresses all;
  for (const FlatValue& value : elements) append(all, value, value.tensor.shape());
  Sizes shape = elements[0].tensor.shape();
  shape.insert(shape.begin(), std::ssize(elements));
  return {Tensor::of(shape, all)};
}

FlatValue FlatLowering::folded(const Node& node, const FlatInstance& instance) {
  const auto known = folded_.find(&node);
  if (known != folded_.end() && known->second.first.dims == instance.dims &&
      std::ranges::equal(known->second.first.operands, instance.operands, share_elements)) {
    return known->second.second;
  }
  if (!node.op->traits.view) spend(checked_count(instance.shape));
  std::vector<Tensor> operands;
  operands.reserve(instance.operands.size());
  for (const FlatValue& operand : instance.operands) operands.push_back(operand.tensor);
  const FlatValue value{run_reference(node, operands, instance, node.types[0].dtype), true};
  folded_[&node] = {instance, value};
  return value;
}

std::optional<FlatValue> FlatLowering::moved(const Node& node, const FlatInstance& instance) {
  const Op* op = node.op;
  if (op == &op::cast && node.operands[0].dtype() == boolean) return instance.operands[0];
  if (op == &op::scatter_add) return scattered(node, instance);
  // The operand that says where elements go.
  const int steering = op == &op::gather ? 1 : op == &op::select ? 0 : -1;
  const bool moves = op->traits.view || op == &op::broadcast || op == &op::transpose || op == &op::flip ||
                     op == &op::slice || op == &op::pad || op == &op::concat;
  if (steering >= 0 ? !instance.operands[steering].is_constant : !moves) return std::nullopt;
  if (!op->traits.view) spend(checked_count(instance.shape));
  std::vector<Tensor> operands;
  operands.reserve(instance.operands.size());
  for (const FlatValue& operand : instance.operands)
    operands.push_back(std::ssize(operands) == steering ? operand.tensor : addresses(operand));
  return FlatValue{run_reference(node, operands, instance, int32)};
}

FlatValue FlatLowering::scattered(const Node& node, const FlatInstance& instance) {
  if (!instance.operands[1].is_constant) refuse(node);
  spend(checked_count(instance.shape));
  const auto onto_zeros = [&](const Tensor& values) {
    return run_reference(node, {Tensor::zeros(int32, instance.shape), instance.operands[1].tensor, values}, instance,
                         int32)
        .to_vector<std::int32_t>();
  };
  const Tensor values = addresses(instance.operands[2]);
  const Addresses counts = onto_zeros(Tensor::full(int32, values.shape(), 1));
  if (std::ranges::any_of(counts, [](std::int32_t count) { return count > 1; })) refuse(node);
  const Addresses placed = onto_zeros(values);
  Addresses result = addresses(instance.operands[0]).to_vector<std::int32_t>();
  std::vector<Addresses> addends(2);
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (result[i] != 0 && placed[i] != 0) {
      addends[0].push_back(result[i]);
      addends[1].push_back(placed[i]);
      positions.push_back(i);
    }
    if (result[i] == 0) result[i] = placed[i];
  }
  const Addresses sums = positions.empty() ? Addresses() : builder_.map(op::add, addends);
  for (std::size_t i = 0; i < sums.size(); ++i) result[positions[i]] = sums[i];
  return {Tensor::of(instance.shape, result)};
}

Addresses FlatLowering::reduced(const Node& node, const std::vector<const FlatInstance*>& instances) {
  const FlatInstance& first = *instances[0];
  const Sizes& axes = node.attributes.ints;
  Sizes shape = first.shape;
  std::int64_t terms = 1;
  for (const std::int64_t axis : axes) {
    for (const FlatValue& operand : first.operands) {
      const std::int64_t own = axis + operand.tensor.rank() - std::ssize(shape);
      if (own >= 0 && operand.tensor.shape()[own] != 1) shape[axis] = operand.tensor.shape()[own];
    }
    terms *= shape[axis];
  }
  if (terms == 0) refuse(node);
  Sizes order = axis_order(shape.size(), false);
  std::ranges::stable_partition(order, [&](std::int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  std::vector<Addresses> operands(first.operands.size());
  for (const FlatInstance* instance : instances) {
    for (std::size_t i = 0; i < operands.size(); ++i) append(operands[i], instance->operands[i], shape, order);
  }
  return builder_.reduce(operands.size() == 2  ? FlatOp::dot
                         : node.op == &op::sum ? FlatOp::sum
                                               : FlatOp::max,
                         operands, terms);
}

/// The `[depth, columns]` matrices in the last two axes of a constant.
const std::vector<Tensor>& FlatLowering::matrices_of(const Tensor& weights, bool is_transposed) {
  for (auto [known, end] = matrices_.equal_range(weights.bytes().data()); known != end; ++known) {
    if (known->second.is_transposed == is_transposed && known->second.weights.shape() == weights.shape())
      return known->second.each;
  }
  Matrices matrices{weights, is_transposed};
  const Sizes shape(weights.shape().end() - 2, weights.shape().end());
  const Sizes own = is_transposed ? Sizes{shape[1], shape[0]} : shape;
  const Strides strides = is_transposed ? Strides{1, shape[1]} : Strides{shape[1], 1};
  const std::span<const float> all = weights.values<float>();
  for (std::int64_t first = 0; first < weights.size(); first += shape[0] * shape[1]) {
    Tensor& matrix = matrices.each.emplace_back(Tensor::zeros(float32, own));
    copy_strided(own, sizeof(float), matrix.mutable_bytes().data(), {own[1], 1},
                 std::as_bytes(all.subspan(first)).data(), strides);
  }
  return matrices_.emplace(weights.bytes().data(), std::move(matrices))->second.each;
}

Addresses FlatLowering::multiplied(const Node& node, const std::vector<const FlatInstance*>& instances) {
  const FlatValue& weights = instances[0]->operands[1];
  if (weights.tensor.size() == 0) refuse(node);
  const auto has_same_weights = [&](const FlatInstance* other) { return share_elements(other->operands[1], weights); };
  const bool has_one_constant = weights.is_constant && std::ranges::all_of(instances, has_same_weights);
  if (is_int8(node) && !(has_one_constant && suits_flat_int8_product(weights.tensor))) refuse(node);
  if (!has_one_constant) return multiplied_as_dots(node, instances);
  const std::vector<Tensor>& matrices = matrices_of(weights.tensor, node.attributes.ints.back() != 0);
  const Sizes& shape = instances[0]->operands[0].tensor.shape();
  const Sizes order = axis_order(shape.size(), node.op == &op::batch_matmul && node.attributes.ints[0] != 0);
  Addresses all;
  for (const FlatInstance* instance : instances) append(all, instance->operands[0], shape, order);
  multiply_adds_ += std::ssize(all) * matrices[0].shape()[1];
  if (multiply_adds_ > max_flat_multiply_adds) refuse(node);
  if (is_int8(node)) {
    spend(5 * std::ssize(all));
    all = rounded_to_int8(builder_, all, shape.back());
  }

  // Both these and the results are [instances, matrices, rest].
  const std::size_t parts = instances.size() * matrices.size();
  const auto in_size = static_cast<std::int64_t>(all.size() / parts);
  const std::int64_t out_size = checked_count(instances[0]->shape) / std::ssize(matrices);
  Addresses results(parts * out_size);
  for (std::int64_t matrix = 0; matrix < std::ssize(matrices); ++matrix) {
    Addresses rows;
    for (std::int64_t part = matrix; std::cmp_less(part, parts); part += std::ssize(matrices))
      rows.insert(rows.end(), all.begin() + part * in_size, all.begin() + (part + 1) * in_size);
    const Addresses own = builder_.product(rows, matrices[matrix]);
    for (std::int64_t i = 0; i < std::ssize(instances); ++i)
      std::copy_n(own.begin() + i * out_size, out_size,
                  results.begin() + (i * std::ssize(matrices) + matrix) * out_size);
  }
  return results;
}

Addresses FlatLowering::multiplied_as_dots(const Node& node, const std::vector<const FlatInstance*>& instances) {
  const FlatInstance& first = *instances[0];
  const bool is_transposed[] = {node.op == &op::batch_matmul && node.attributes.ints[0] != 0,
                                node.attributes.ints.back() != 0};
  const Sizes& right_shape = first.operands[1].tensor.shape();
  const std::int64_t depth = right_shape[right_shape.size() - (is_transposed[1] ? 1 : 2)];
  const std::int64_t columns = first.shape.back();
  const std::int64_t count = checked_count(first.shape);
  if (count > max_flat_dot_terms / depth) refuse(node);
  const std::int64_t matrix_results = count / (first.operands[1].tensor.size() / (depth * columns));
  std::vector<Addresses> factors(2);
  for (const FlatInstance* instance : instances) {
    spend(2 * count * depth);
    // Each with the depth last.
    std::vector<Addresses> lines(2);
    for (std::size_t i = 0; i < 2; ++i) {
      const Sizes& shape = instance->operands[i].tensor.shape();
      append(lines[i], instance->operands[i], shape, axis_order(shape.size(), is_transposed[i] == (i == 0)));
    }
    for (std::int64_t result = 0; result < count; ++result) {
      const std::int64_t line[] = {result / columns, result / matrix_results * columns + result % columns};
      for (std::size_t i = 0; i < 2; ++i)
        factors[i].insert(factors[i].end(), lines[i].begin() + line[i] * depth,
                          lines[i].begin() + (line[i] + 1) * depth);
    }
  }
  return builder_.reduce(FlatOp::dot, factors, depth);
}

Addresses FlatLowering::computed(const Node& node, const std::vector<const FlatInstance*>& instances) {
  if (node.op == &op::sum || node.op == &op::max) return reduced(node, instances);
  if (node.op == &op::matmul || node.op == &op::batch_matmul) return multiplied(node, instances);
  if (!node.op->traits.elementwise || !has_row_kernel(node)) refuse(node);
  std::vector<Addresses> operands(node.operands.size());
  for (const FlatInstance* instance : instances) {
    for (std::size_t i = 0; i < operands.size(); ++i) append(operands[i], instance->operands[i], instance->shape);
  }
  return builder_.map(*node.op, operands);
}

std::vector<FlatValue> FlatLowering::lower(const Node& node, const std::vector<FlatInstance>& instances) {
  if (node.op->evaluate == nullptr || node.types[0].array) refuse(node);
  std::vector<FlatValue> results(instances.size());
  std::vector<const FlatInstance*> together;
  for (std::size_t i = 0; i < instances.size(); ++i) {
    const FlatInstance& instance = instances[i];
    const bool is_fused = instance.operands.size() > node.operands.size();
    if (!is_fused && std::ranges::all_of(instance.operands, &FlatValue::is_constant)) {
      results[i] = folded(node, instance);
    } else if (node.types[0].dtype != float32 && node.types[0].dtype != boolean) {
      refuse(node);
    } else if (std::optional<FlatValue> value = moved(node, instance)) {
      results[i] = std::move(*value);
    } else {
      together.push_back(&instance);
    }
  }
  if (together.empty()) return results;
  const auto differs = [&](const FlatInstance* other) {
    const auto shape_of = [](const FlatValue& value) -> const Sizes& { return value.tensor.shape(); };
    return !std::ranges::equal(other->operands, together[0]->operands, {}, shape_of, shape_of);
  };
  const std::int64_t size = checked_count(together[0]->shape);
  if (size == 0 || std::ranges::any_of(together, differs)) refuse(node);
  spend(size * std::ssize(together));
  const Addresses all = computed(node, together);
  auto next = all.begin();
  for (const FlatInstance* instance : together) {
    results[instance - instances.data()] = {Tensor::of(instance->shape, Addresses(next, next + size))};
    next += size;
  }
  return results;
}

}  // namespace gyre
