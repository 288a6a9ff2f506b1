#include <algorithm>
#include <limits>
#include <numeric>

#include "core/graph/node.hpp"
#include "core/loops/twins.hpp"

namespace gyre {
namespace {

using Reduction = Expr (*)(const Expr&, const std::vector<int>&, bool);

/// Its exponential is zero beside any real score, yet a row of nothing else gives no NaN.
constexpr double negligible_score = -1e30;

std::vector<int> all_axes(const NeuralVariable& x) {
  std::vector<int> axes(static_cast<std::size_t>(x.rank()));
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool crosses_padding(const NeuralVariable& x, const std::vector<int>& axes) {
  return has_lengths(x) &&
         std::ranges::any_of(axes, [&](int axis) { return resolve_axis(axis, x.rank(), "a reduction") < 2; });
}

Operand extreme(DType dtype, bool highest) {
  if (dtype == boolean) return highest;
  if (dtype == int32)
    return highest ? std::numeric_limits<std::int32_t>::max() : std::numeric_limits<std::int32_t>::min();
  if (dtype == int64)
    return highest ? std::numeric_limits<std::int64_t>::max() : std::numeric_limits<std::int64_t>::min();
  return highest ? std::numeric_limits<double>::infinity() : -std::numeric_limits<double>::infinity();
}

/// `f` along `axes`, with `neutral` for any padding that it would meet.
NeuralVariable along(const NeuralVariable& x, const std::vector<int>& axes, const Operand& neutral,
                     const TensorFunction& f) {
  if (!crosses_padding(x, axes)) return on_both(x, f).with_lengths(x.lengths());
  return on_both(select(real_steps(x), x, neutral), f);
}

NeuralVariable reduce(Reduction f, const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes,
                      const Operand& neutral) {
  return along(x, axes, neutral, [&](const Expr& tensor) { return f(tensor, axes, keep_axes); });
}

NeuralVariable normalise(Expr (*f)(const Expr&, int), const NeuralVariable& x, int axis) {
  const NeuralVariable result = along(x, {axis}, negligible_score, [&](const Expr& tensor) { return f(tensor, axis); });
  return crosses_padding(x, {axis}) ? clear_padding(result.with_lengths(x.lengths())) : result;
}

}  // namespace

NeuralVariable sum(const NeuralVariable& x) { return sum(x, all_axes(x)); }
NeuralVariable mean(const NeuralVariable& x) { return mean(x, all_axes(x)); }
NeuralVariable max(const NeuralVariable& x) { return max(x, all_axes(x)); }
NeuralVariable min(const NeuralVariable& x) { return min(x, all_axes(x)); }

NeuralVariable sum(const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes) {
  return reduce(sum, x, axes, keep_axes, 0);
}

NeuralVariable mean(const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes) {
  if (!crosses_padding(x, axes)) return reduce(mean, x, axes, keep_axes, 0);
  const DType dtype = mean(x.train()).dtype();
  const NeuralVariable count = sum(cast(ones_like(x), int64), axes, keep_axes);
  return sum(cast(x, dtype), axes, keep_axes) / cast(maximum(count, 1), dtype);
}

NeuralVariable max(const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes) {
  return reduce(max, x, axes, keep_axes, extreme(x.dtype(), false));
}

NeuralVariable min(const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes) {
  return reduce(min, x, axes, keep_axes, extreme(x.dtype(), true));
}

NeuralVariable argmax(const NeuralVariable& x, int axis) {
  return along(x, {axis}, extreme(x.dtype(), false), [&](const Expr& tensor) { return argmax(tensor, axis); });
}

NeuralVariable log_sum_exp(const NeuralVariable& x, int axis) {
  return along(x, {axis}, negligible_score, [&](const Expr& tensor) { return log_sum_exp(tensor, axis); });
}

NeuralVariable softmax(const NeuralVariable& x, int axis) { return normalise(softmax, x, axis); }
NeuralVariable log_softmax(const NeuralVariable& x, int axis) { return normalise(log_softmax, x, axis); }

}  // namespace gyre
