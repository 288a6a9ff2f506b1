#include <algorithm>

#include "core/graph/node.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

using Tensors = std::vector<Expr>;

/// For an op that either leaves steps and rows where they are, or ends the sequence.
NeuralVariable rearrange(const NeuralVariable& x, bool keeps_lengths, const TensorFunction& f) {
  return keeps_lengths ? on_both(x, f).with_lengths(x.lengths()) : on_both(unpadded(x), f);
}

/// As `rearrange`, judging by the result's shape.
NeuralVariable rearrange_by_shape(const NeuralVariable& x, const TensorFunction& f) {
  return rearrange(x, has_lengths(x) && keeps_steps_and_rows(x.train(), f(x.train())), f);
}

/// `lengths + change`, in the type of `lengths`.
Expr plus(const Expr& lengths, const Dim& change) {
  return change == 0 ? lengths : lengths + cast(lengths.graph().value_of(change), lengths.dtype());
}

bool is_negative(const Dim& dim) { return dim.is_constant() && dim.value() < 0; }

Expr lengths_of_all(const std::vector<NeuralVariable>& parts, const char* op) {
  Expr lengths;
  for (const NeuralVariable& part : parts) lengths = common_lengths(lengths, part.lengths(), op);
  return lengths;
}

Expr lengths_of_joined_steps(const std::vector<NeuralVariable>& parts) {
  Dim before = 0;
  for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
    if (has_lengths(parts[i])) {
      fail("concat: part ", i,
           " has lengths, so its padding would end up inside the rows; only the last part may have them");
    }
    before = before + parts[i].train().shape(0);
  }
  return plus(parts.back().lengths(), before);
}

Expr lengths_of_joined_rows(const std::vector<NeuralVariable>& parts) {
  Tensors lengths;
  for (const NeuralVariable& part : parts) {
    const Expr full = broadcast_to(part.shape(0).train(), {part.train().shape(1)});
    lengths.push_back(cast(has_lengths(part) ? part.lengths() : full, int32));
  }
  return concat(lengths, 0);
}

/// Zeros in `values` wherever the `indices` that they belong to are padding.
NeuralVariable clear_like(const NeuralVariable& values, const NeuralVariable& indices, int trailing_axes) {
  if (!has_lengths(indices)) return values;
  return select(with_rank(real_steps(indices), indices.rank() + trailing_axes), values, 0);
}

NeuralVariable product(Expr (*f)(const Expr&, const Expr&), const NeuralVariable& a, const NeuralVariable& b) {
  // Padding must be gone before a product, or NaN in it would reach the other operand's gradient.
  const NeuralVariable result = on_all({unpadded(a), unpadded(b)}, [f](const Tensors& x) { return f(x[0], x[1]); });
  if (b.rank() <= 2) return a.rank() > 2 ? result.with_lengths(a.lengths()) : result;
  return b.rank() > 3 ? result.with_lengths(common_lengths(a.lengths(), b.lengths(), "matmul")) : result;
}

}  // namespace

NeuralVariable matmul(const NeuralVariable& a, const NeuralOperand& b) {
  return product(matmul, a, NeuralOperands::tensor(b, "matmul"));
}
NeuralVariable matmul(const Expr& a, const NeuralVariable& b) { return matmul(NeuralVariable(a), b); }
NeuralVariable linear(const NeuralVariable& x, const NeuralOperand& weight) {
  return product(linear, x, NeuralOperands::tensor(weight, "linear"));
}
NeuralVariable linear(const Expr& x, const NeuralVariable& weight) { return linear(NeuralVariable(x), weight); }

NeuralVariable reshape(const NeuralVariable& x, const Shape& shape) {
  return rearrange_by_shape(x, [&](const Expr& tensor) { return reshape(tensor, shape); });
}

NeuralVariable broadcast_to(const NeuralVariable& x, const Shape& shape) {
  const bool keeps = has_lengths(x) && std::ssize(shape) == x.rank() && shape[0] == x.train().shape(0) &&
                     shape[1] == x.train().shape(1);
  return rearrange(x, keeps, [&](const Expr& tensor) { return broadcast_to(tensor, shape); });
}

NeuralVariable expand_dims(const NeuralVariable& x, int axis) {
  return rearrange(x, resolve_axis(axis, x.rank() + 1, "expand_dims") >= 2,
                   [&](const Expr& tensor) { return expand_dims(tensor, axis); });
}

NeuralVariable squeeze(const NeuralVariable& x, int axis) {
  return rearrange(x, resolve_axis(axis, x.rank(), "squeeze") >= 2,
                   [&](const Expr& tensor) { return squeeze(tensor, axis); });
}

NeuralVariable transpose(const NeuralVariable& x, const std::vector<int>& order) {
  const bool keeps = order.size() >= 2 && resolve_axis(order[0], x.rank(), "transpose") == 0 &&
                     resolve_axis(order[1], x.rank(), "transpose") == 1;
  return rearrange(x, keeps, [&](const Expr& tensor) { return transpose(tensor, order); });
}

NeuralVariable transpose(const NeuralVariable& x) {
  return rearrange(x, x.rank() >= 4, [](const Expr& tensor) { return transpose(tensor); });
}

NeuralVariable flip(const NeuralVariable& x, int axis) {
  axis = resolve_axis(axis, x.rank(), "flip");
  if (has_lengths(x) && axis == 0) {
    const Expr step = expand_dims(x.graph().iota(int64, x.train().shape(0)), 1);
    const Expr positions = select(step < x.lengths(), x.lengths() - 1 - step, step);
    return rearrange(x, true, [&](const Expr& tensor) { return at_steps(tensor, positions); });
  }
  const NeuralVariable result = on_both(x, [&](const Expr& tensor) { return flip(tensor, axis); });
  return result.with_lengths(has_lengths(x) && axis == 1 ? flip(x.lengths(), 0) : x.lengths());
}

NeuralVariable slice(const NeuralVariable& x, int axis, const Dim& begin, const Dim& end) {
  axis = resolve_axis(axis, x.rank(), "slice");
  const NeuralVariable result = on_both(x, [&](const Expr& tensor) { return slice(tensor, axis, begin, end); });
  if (!has_lengths(x) || axis >= 2) return result.with_lengths(x.lengths());
  if (axis == 1) return result.with_lengths(slice(x.lengths(), 0, begin, end));
  if (is_negative(begin)) {
    fail("slice: rows with lengths end at different steps, so a slice cannot begin at ", begin,
         "; flip the rows first, or take one step with x[", begin, "]");
  }
  const Expr left = plus(x.lengths(), is_negative(end) ? end - begin : 0 - begin);
  return result.with_lengths(clamp(left, 0, cast(result.shape(0).train(), left.dtype())));
}

std::vector<NeuralVariable> split(const NeuralVariable& x, int parts, int axis) {
  const Tensors train = split(x.train(), parts, axis);
  const Tensors test = sides_differ(x) ? split(x.test(), parts, axis) : train;
  const bool cuts_lengths = has_lengths(x) && resolve_axis(axis, x.rank(), "split") < 2;
  std::vector<NeuralVariable> result;
  Dim begin = 0;
  for (std::size_t i = 0; i < train.size(); ++i) {
    const Dim end = begin + train[i].shape(axis);
    result.emplace_back(train[i], test[i], cuts_lengths ? slice(x, axis, begin, end).lengths() : x.lengths());
    begin = end;
  }
  return result;
}

NeuralVariable pad(const NeuralVariable& x, int axis, const Dim& before, const Dim& after) {
  axis = resolve_axis(axis, x.rank(), "pad");
  const auto f = [&](const Expr& tensor) { return pad(tensor, axis, before, after); };
  if (!has_lengths(x) || axis >= 2) return rearrange(x, true, f);
  if (axis == 1) return on_both(x, f).with_lengths(pad(x.lengths(), 0, before, after));
  return on_both(unpadded(x), f).with_lengths(plus(x.lengths(), before + after));
}

NeuralVariable concat(const std::vector<NeuralVariable>& parts, int axis) {
  NeuralVariable result = on_all(parts, [&](const Tensors& tensors) { return concat(tensors, axis); });
  if (std::ranges::none_of(parts, has_lengths)) return result;
  axis = resolve_axis(axis, result.rank(), "concat");
  if (axis == 0) return result.with_lengths(lengths_of_joined_steps(parts));
  return result.with_lengths(axis == 1 ? lengths_of_joined_rows(parts) : lengths_of_all(parts, "concat"));
}

NeuralVariable stack(const std::vector<NeuralVariable>& parts, int axis) {
  const auto f = [&](const Tensors& tensors) { return stack(tensors, axis); };
  if (parts.empty() || resolve_axis(axis, parts[0].rank() + 1, "stack") >= 2) {
    return on_all(parts, f).with_lengths(lengths_of_all(parts, "stack"));
  }
  std::vector<NeuralVariable> cleared(parts.size());
  std::ranges::transform(parts, cleared.begin(), unpadded);
  return on_all(cleared, f);
}

NeuralVariable gather(const NeuralVariable& table, const NeuralOperand& indices, int axis) {
  const NeuralVariable& positions = NeuralOperands::tensor(indices, "gather");
  axis = resolve_axis(axis, table.rank(), "gather");
  const bool picks_rows = has_lengths(table) && axis == 1 && positions.rank() == 1;
  const bool keeps_lengths = picks_rows || axis >= 2;
  const NeuralVariable result = on_all({keeps_lengths ? table : unpadded(table), unpadded(positions)},
                                       [&](const Tensors& x) { return gather(x[0], x[1], axis); });
  if (axis == 0) return result.with_lengths(positions.lengths());
  if (picks_rows && sides_differ(positions)) {
    fail(
        "gather: the train and the test tensor would get different rows, but they share their lengths; gather each "
        "side apart");
  }
  if (picks_rows) return result.with_lengths(gather(table.lengths(), positions.train()));
  return clear_like(result, positions, table.rank() - 1 - axis).with_lengths(keeps_lengths ? table.lengths() : Expr());
}

NeuralVariable gather(const Expr& table, const NeuralVariable& indices, int axis) {
  return gather(NeuralVariable(table), indices, axis);
}

NeuralVariable scatter_add(const NeuralVariable& table, const NeuralOperand& indices, const NeuralOperand& values,
                           int axis) {
  const NeuralVariable& positions = NeuralOperands::tensor(indices, "scatter_add");
  const int trailing_axes = table.rank() - 1 - resolve_axis(axis, table.rank(), "scatter_add");
  const NeuralVariable added =
      clear_like(unpadded(NeuralOperands::tensor(values, "scatter_add")), positions, trailing_axes);
  return on_all({table, unpadded(positions), added},
                [&](const Tensors& x) { return scatter_add(x[0], x[1], x[2], axis); })
      .with_lengths(table.lengths());
}

NeuralVariable scatter_add(const Expr& table, const NeuralVariable& indices, const NeuralOperand& values, int axis) {
  return scatter_add(NeuralVariable(table), indices, values, axis);
}

NeuralVariable scatter_add(const Expr& table, const Expr& indices, const NeuralVariable& values, int axis) {
  return scatter_add(NeuralVariable(table), indices, values, axis);
}

NeuralVariable one_hot(const NeuralVariable& indices, const Dim& classes, DType dtype) {
  return rearrange(indices, true, [&](const Expr& tensor) { return one_hot(tensor, classes, dtype); });
}

}  // namespace gyre
