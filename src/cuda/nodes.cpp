// Single ops of any type, outside fused blocks.
#include "cuda/nodes.hpp"

#include <algorithm>

#include "core/loops/loop.hpp"
#include "core/ops/checks.hpp"
#include "core/ops/host_call.hpp"
#include "core/ops/support.hpp"
#include "cuda/tensor_kernels.hpp"
#include "kernel_text.hpp"

namespace gyre::cuda {
namespace {

/// An op at work, as `Evaluation` is on the host.
struct Call {
  Value& operand(std::size_t index) const { return execution[node.operands[index]]; }
  std::size_t axis() const { return static_cast<std::size_t>(node.attributes.ints[0]); }
  Address address(std::size_t index) const { return execution.on_device(operand(index)); }
  /// An operand as the result's axes see it.
  Strided strided(std::size_t index) const {
    return {operand(index).dtype, address(index), broadcast_strides(operand(index).shape, result.shape.size())};
  }
  Strided target() const {
    return {result.dtype, result.address(), broadcast_strides(result.shape, result.shape.size())};
  }
  void copy_from(const Strided& source) const { map_elements(gpu, "a", result.shape, target(), {source}); }

  Execution& execution;
  Gpu& gpu;
  const Node& node;
  Sizes dims;
  Value result;
};

void check_indices(Execution& execution, Value& indices, std::string_view what, std::int64_t count) {
  if (!indices.host) {
    return execution.check_each(indices, "value >= 0 && value < limit", count,
                                [=](std::int64_t, std::int64_t index) { check_in_range(what, index, count); });
  }
  for (std::int64_t i = 0; i < indices.host->size(); ++i) check_in_range(what, integer_at(*indices.host, i), count);
}

void run_elementwise(Call& c) {
  const Op& op = *c.node.op;
  if (&op == &op::floor_divide && c.result.count() > 0) {
    c.execution.check_each(c.operand(1), "value != 0", 0,
                           [](std::int64_t, std::int64_t) { fail("floor_divide: an integer is divided by zero"); });
  }
  std::vector<Strided> operands;
  for (std::size_t i = 0; i < c.node.operands.size(); ++i) operands.push_back(c.strided(i));
  const std::string_view arguments = std::string_view("(a, b, c").substr(0, 3 * operands.size() - 1);
  map_elements(c.gpu, message("op_", op.name, &op == &op::cast ? "<Result>" : "", arguments, ")"), c.result.shape,
               c.target(), operands);
}

void run_iota(Call& c) { map_elements(c.gpu, "Result(position)", c.result.shape, c.target()); }

void run_broadcast(Call& c) { c.copy_from(c.strided(0)); }

void run_transpose(Call& c) {
  const Strided own = c.strided(0);
  Strided moved = own;
  for (std::size_t axis = 0; axis < c.result.shape.size(); ++axis)
    moved.strides[axis] = own.strides[static_cast<std::size_t>(c.node.attributes.ints[axis])];
  c.copy_from(moved);
}

void run_flip(Call& c) {
  Strided source = c.strided(0);
  source = source.from((c.result.shape[c.axis()] - 1) * source.strides[c.axis()]);
  source.strides[c.axis()] *= -1;
  c.copy_from(source);
}

void run_slice(Call& c) {
  check_part(c.node, c.dims[0], c.dims[1], c.operand(0).shape[c.axis()]);
  const Strided source = c.strided(0);
  c.copy_from(source.from(c.dims[0] * source.strides[c.axis()]));
}

void write_part(Call& c, std::size_t operand, std::int64_t begin) {
  const Strided whole = c.target();
  map_elements(c.gpu, "a", c.operand(operand).shape, whole.from(begin * whole.strides[c.axis()]), {c.strided(operand)});
}

void run_pad(Call& c) {
  check_part(c.node, c.dims[0], c.operand(0).shape[c.axis()], c.dims[1]);
  zero_elements(c.gpu, c.result.dtype, c.result.address(), c.result.count());
  write_part(c, 0, c.dims[0]);
}

void run_concat(Call& c) {
  std::int64_t begin = 0;
  for (std::size_t i = 0; i < c.node.operands.size(); begin += c.operand(i++).shape[c.axis()]) write_part(c, i, begin);
}

/// Each run of neighbouring axes is one pass.
void run_reduction(Call& c) {
  const std::vector<std::int64_t>& axes = c.node.attributes.ints;
  if (axes.empty()) return c.copy_from(c.strided(0));
  Value rest = c.operand(0);
  for (std::size_t next = 0; next < axes.size();) {
    const auto begin = static_cast<std::size_t>(axes[next]);
    std::size_t end = begin;
    Sizes shape = rest.shape;
    for (; next < axes.size() && static_cast<std::size_t>(axes[next]) == end; ++next) shape[end++] = 1;
    const Value folded = next == axes.size() ? c.result : c.execution.allocate(rest.dtype, shape);
    const std::int64_t inner = product_of(shape, end, shape.size());
    reduce(c.gpu, {rest.dtype, c.node.op == &op::max, product_of(shape, 0, begin), product_of(rest.shape, begin, end),
                   inner, folded.address(), c.execution.on_device(rest), inner});
    rest = folded;
  }
}

void run_argmax(Call& c) {
  const Value& x = c.operand(0);
  if (c.result.count() == 0) return;
  if (x.shape[c.axis()] == 0) fail("argmax: axis ", c.axis(), " of ", x.dtype, x.shape, " is empty");
  const Kernel kernel = c.gpu.kernel(message("using T = ", x.dtype, ";"), kernel_text::argmax);
  c.gpu.queue().launch(one_thread_each(kernel, 32 * c.result.count()),
                       Words{c.result.address(), c.address(0), c.result.count(), x.shape[c.axis()],
                             product_of(x.shape, c.axis() + 1, x.shape.size())});
}

void multiply_operands(Call& c, Product p, bool transpose_a, bool transpose_b) {
  const auto matrix = [](Address address, std::int64_t rows, std::int64_t columns, bool transposed) {
    return Matrix{address, transposed ? 1 : columns, transposed ? rows : 1, rows * columns};
  };
  p.result = matrix(c.result.address(), p.rows, p.columns, false);
  p.a = matrix(c.address(0), p.rows, p.depth, transpose_a);
  p.b = matrix(c.address(1), p.depth, p.columns, transpose_b);
  p.precision = c.result.dtype == float64  ? Product::float64
                : c.execution.context.tf32 ? Product::tf32
                                           : Product::float32;
  multiply(c.gpu, p);
}

std::int64_t leading_count(const Sizes& shape, std::size_t trailing) {
  return product_of(shape, 0, shape.size() - trailing);
}

void run_matmul(Call& c) {
  const Sizes& x = c.operand(0).shape;
  multiply_operands(c, {.rows = leading_count(x, 1), .depth = x.back(), .columns = c.result.shape.back()}, false,
                    c.node.attributes.ints[0] != 0);
}

void run_outer_sum(Call& c) {
  multiply_operands(
      c, {.rows = c.result.shape[0], .depth = leading_count(c.operand(0).shape, 1), .columns = c.result.shape[1]}, true,
      false);
}

void run_batch_matmul(Call& c) {
  const Sizes& shape = c.result.shape;
  const bool transpose_a = c.node.attributes.ints[0] != 0;
  multiply_operands(c,
                    {.rows = shape[shape.size() - 2],
                     .depth = c.operand(0).shape[shape.size() - (transpose_a ? 2 : 1)],
                     .columns = shape.back(),
                     .batch = leading_count(shape, 2)},
                    transpose_a, c.node.attributes.ints[1] != 0);
}

std::string index_types(const Call& c) {
  return message("using T = ", c.result.dtype, ";\nusing I = ", c.operand(1).dtype, ";");
}

void run_gather(Call& c) {
  const Sizes& table = c.operand(0).shape;
  check_indices(c.execution, c.operand(1), "gather: an index", table[c.axis()]);
  c.gpu.queue().launch(one_thread_each(c.gpu.kernel(index_types(c), kernel_text::gather), c.result.count()),
                       Words{c.result.address(), c.address(0), c.address(1), c.result.count(), table[c.axis()],
                             c.operand(1).count(), product_of(table, c.axis() + 1, table.size())});
}

void run_scatter(Call& c) {
  const Sizes& table = c.result.shape;
  const std::int64_t rows = table[c.axis()];
  const std::int64_t count = c.operand(1).count();
  check_indices(c.execution, c.operand(1), "scatter_add: an index", rows);
  if (c.result.count() == 0 || count == 0) return;
  const Kernel kernel = c.gpu.kernel(index_types(c), kernel_text::scatter);
  const Value spans = c.execution.allocate(int64, {rows, 2});
  const std::int64_t columns = c.result.count() / rows;
  const Launch sums{.kernel = kernel, .blocks = count, .parts = std::min<std::int64_t>(divide_up(columns, 32), 16)};
  for (const std::int64_t pass : {0, 1, 2}) {
    c.gpu.queue().launch(pass < 2 ? one_thread_each(kernel, count) : sums,
                         Words{c.result.address(), c.address(2), c.address(1), spans.address(), columns, rows, count,
                               product_of(table, c.axis() + 1, table.size()), pass});
  }
}

void run_uniform(Call& c) {
  if (c.result.count() == 0) return;
  const bool has_rows = c.dims.size() >= 2;
  const std::int64_t width = c.dims.empty() ? 1 : c.dims.back();
  const std::int64_t rows = c.result.count() / width;
  const Kernel kernel = c.gpu.kernel(message("using T = ", c.result.dtype, ";"), kernel_text::uniform);
  c.gpu.queue().launch(one_thread_each(kernel, rows * divide_up(width, 4)),
                       Words{c.result.address(), c.address(0), has_rows ? c.address(1) : 0, rows,
                             has_rows ? c.dims[c.dims.size() - 2] : 1, width});
}

std::int64_t element_size(const Value& array) { return product_of(array.shape, 1, array.shape.size()); }

Strided elements_from(const Value& array, std::int64_t position) {
  return Strided{array.dtype, array.address(), {1}}.from(position * element_size(array));
}

std::int64_t position_in_array(const Call& c) { return checked_array_position(c.execution.on_host(c.operand(1))); }

void run_array_read(Call& c) {
  const Value& array = c.operand(0);
  const std::int64_t begin = std::min(position_in_array(c), array.shape[0]);
  const std::int64_t written = std::min(c.dims[0], array.shape[0] - begin) * element_size(array);
  if (written < c.result.count()) zero_elements(c.gpu, array.dtype, c.result.address(), c.result.count());
  copy_elements(c.gpu, array.dtype, c.result.address(), elements_from(array, begin).address, written);
}

void run_array_change(Call& c) {
  const bool is_whole = c.node.op == &op::array_sum;
  const std::size_t block = is_whole ? 1 : 2;
  const std::int64_t begin = is_whole ? 0 : position_in_array(c);
  grow(c.execution, c.result, begin + c.operand(block).shape[0]);
  const Strided destination = elements_from(c.result, begin);
  map_elements(c.gpu, c.node.op == &op::array_write ? "b" : "op_add(a, b)", Sizes{c.operand(block).count()},
               destination, {destination, {destination.dtype, c.address(block), {1}}});
}

using Runner = void (*)(Call&);

Runner runner_of(const Op& op) {
  static const std::unordered_map<const Op*, Runner> runners{{&op::mix_key, run_elementwise},
                                                             {&op::iota, run_iota},
                                                             {&op::broadcast, run_broadcast},
                                                             {&op::transpose, run_transpose},
                                                             {&op::flip, run_flip},
                                                             {&op::slice, run_slice},
                                                             {&op::pad, run_pad},
                                                             {&op::concat, run_concat},
                                                             {&op::sum, run_reduction},
                                                             {&op::max, run_reduction},
                                                             {&op::argmax, run_argmax},
                                                             {&op::matmul, run_matmul},
                                                             {&op::outer_sum, run_outer_sum},
                                                             {&op::batch_matmul, run_batch_matmul},
                                                             {&op::gather, run_gather},
                                                             {&op::scatter_add, run_scatter},
                                                             {&op::uniform, run_uniform},
                                                             {&op::array_new, [](Call&) {}},
                                                             {&op::array_read, run_array_read},
                                                             {&op::array_write, run_array_change},
                                                             {&op::array_add, run_array_change},
                                                             {&op::array_sum, run_array_change}};
  const auto found = runners.find(&op);
  return op.traits.elementwise ? run_elementwise : found != runners.end() ? found->second : nullptr;
}

Value view_of(Call& c) {
  Value view = c.operand(0);
  if (c.node.op == &op::check_index) check_indices(c.execution, view, c.node.attributes.text, c.dims[0]);
  if (c.node.op == &op::check_shape) check_sizes(c.node, view.shape, c.dims);
  if (c.node.op != &op::reshape) return view;
  if (checked_count(c.dims) != view.count())
    fail("reshape: ", view.dtype, view.shape, " cannot take the shape ", c.dims);
  view.shape = c.dims;
  if (view.host) view.host = view.host->reshaped(c.dims);
  return view;
}

/// Sizes, counters, conditions and random keys stay with the host, which then need not wait for them. Floats never do:
/// the host rounds in other ways.
bool suits_host(const Call& c) {
  const auto is_small = [](const Value& x) { return !is_floating(x.dtype) && x.count() <= 2; };
  const auto is_on_host = [&](const Expr& x) { return c.execution[x].host && is_small(c.execution[x]); };
  return is_small(c.result) && !c.node.types[0].array && std::ranges::all_of(c.node.operands, is_on_host);
}

Value evaluated_on_host(const Call& c) {
  std::vector<const Tensor*> operands;
  for (const Expr& x : c.node.operands) operands.push_back(&*c.execution[x].host);
  Tensor result = Tensor::zeros(c.result.dtype, c.result.shape);
  if (c.node.op->traits.updates_operand) TensorStorage::assign(result, *operands[0]);
  c.node.op->evaluate({c.node, operands, c.dims, result});
  return Value::of(std::move(result));
}

Value called_on_host(const Call& c, const HostFunction& function) {
  if (!function.enabled) return Value::of(Tensor::zeros(c.result.dtype, c.result.shape));
  for (const Expr& x : c.node.operands) c.execution.on_host(c.execution[x]);
  return evaluated_on_host(c);
}

/// The first operand for an op to change: its very memory if nothing else will read that.
Value changeable_operand(const Call& c, const ScheduleItem& item) {
  const auto is_first = [&](const Expr& x) { return x.is(c.node.operands[0]); };
  const Address address = c.address(0);
  const Value& first = c.operand(0);
  if (std::ranges::any_of(item.last_uses, is_first) && std::ranges::count_if(item.reads, is_first) == 1 &&
      first.memory.use_count() == 1 && first.offset == 0 && !made_by(c.node.operands[0], op::constant)) {
    return {first.dtype, first.shape, first.memory};
  }
  Value copy = c.execution.allocate(first.dtype, first.shape);
  copy_elements(c.gpu, copy.dtype, copy.address(), address, copy.count());
  return copy;
}

Value result_of(Execution& execution, const ScheduleItem& item) {
  const Node& node = *item.node;
  const Type& type = node.types[0];
  Call call{execution, execution.gpu, node, execution.sizes(node.attributes.dims)};
  if (node.op->traits.view) return view_of(call);
  if (node.op == &op::array_extent) return Value::of(call.operand(0).shape[0]);
  call.result = {type.dtype, execution.sizes(type.shape)};
  if (type.array) call.result.shape.insert(call.result.shape.begin(), 0);
  if (const HostFunction* function = host_function_of(node)) return called_on_host(call, *function);
  if (suits_host(call)) return evaluated_on_host(call);
  execution.timed(
      node.layer, [&] { return std::string(node.op->name); },
      [&] {
        call.result = node.op->traits.updates_operand ? changeable_operand(call, item)
                                                      : execution.allocate(type.dtype, call.result.shape);
        runner_of (*node.op)(call);
      });
  return std::move(call.result);
}

}  // namespace

void require_kernels(std::span<const Expr> results, const Scope* scope) {
  for (const Node* node : nodes_needed(results, scope)) {
    const Op& op = *node->op;
    if (&op == &op::loop) require_kernels(loop_of(*node).results(), loop_of(*node).scope);
    const bool is_size = node->operands.empty() && node->types[0] == Type{int64, {}};
    if (op.evaluate == nullptr || op.traits.view || is_size || &op == &op::array_extent) continue;
    if (host_function_of(*node) != nullptr) continue;
    if (op.traits.elementwise ? !has_device_function(op) : runner_of(op) == nullptr)
      fail<InputError>("The op '", op.name, "' has no kernel for a GPU; use the device cpu.");
  }
}

void run_node(Execution& execution, const ScheduleItem& item) {
  execution.set(item.node->output(), result_of(execution, item));
}

void grow(Execution& execution, Value& value, std::int64_t rows) {
  if (rows <= value.shape[0]) return;
  const Value old = value;
  value.shape[0] = rows;
  if (value.bytes() > (value.memory ? value.memory->bytes : 0)) {
    value.memory = execution.gpu.allocate(std::max(value.bytes(), 2 * old.bytes()));
    copy_elements(execution.gpu, value.dtype, value.address(), old.address(), old.count());
  }
  zero_elements(execution.gpu, value.dtype, value.address() + old.bytes(), value.count() - old.count());
}

}  // namespace gyre::cuda
