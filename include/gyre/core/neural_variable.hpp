#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#include "gyre/core/layer.hpp"
#include "gyre/core/nest.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {

/// A tensor for training and one for testing, which are the same until something such as dropout parts them. It is the
/// constant layer: called as one, it ignores its input.
///
/// With lengths it is a padded sequence `[steps, batch, ...]`.
class NeuralVariable : public Layer {
 public:
  NeuralVariable() = default;
  explicit NeuralVariable(const Expr& tensor) : NeuralVariable(tensor, tensor) {}
  /// The two must have one type and rank. Lengths are integers `[batch]`.
  explicit NeuralVariable(const Expr& train, const Expr& test, const Expr& lengths = {});

  bool defined() const { return train_.defined(); }
  const Expr& train() const { return train_; }
  const Expr& test() const { return test_; }
  /// Undefined when all rows are full.
  const Expr& lengths() const { return lengths_; }
  /// An undefined `Expr` removes the lengths.
  NeuralVariable with_lengths(const Expr& lengths) const { return NeuralVariable(train_, test_, lengths); }

  DType dtype() const { return train_.dtype(); }
  int rank() const { return train_.rank(); }
  Graph& graph() const { return train_.graph(); }
  /// The width: the size of the last axis, which must be a constant. 1 for a scalar.
  std::int64_t dim() const;
  /// The size of an axis, as an int64 scalar.
  NeuralVariable shape(int axis) const;

  NeuralVariable operator[](std::int64_t index) const;
  NeuralVariable operator[](const Expr& index) const;
  NeuralVariable operator[](const NeuralVariable& index) const;

  /// `f` of both tensors. It must keep the width, or give `width`; `lift` allows any.
  NeuralVariable apply(const std::function<Expr(const Expr&)>& f) const;
  NeuralVariable apply(const std::function<Expr(const Expr&)>& f, std::int64_t width) const;

  /// Gives an input a sample value, for `test_value`. It has no effect on compiled functions.
  void set_test_value(const Tensor& sample) const;
  /// The train tensor, computed now from the samples of what it depends on.
  Tensor test_value() const;

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;

  Expr train_;
  Expr test_;
  Expr lengths_;
};

namespace detail {

bool any_sides_differ(const std::vector<NeuralVariable>& values);
/// A result with the lengths of those `sources` whose steps and rows it kept.
NeuralVariable derived_from(const std::vector<NeuralVariable>& sources, const Expr& train, const Expr& test);
/// For a function that treats each element on its own.
NeuralVariable on_elements(Expr (*f)(const Expr&), const NeuralVariable& x);

}  // namespace detail

/// Calls a function of tensors on the train and the test tensors of `arguments`, once if they are all the same. Each
/// `NeuralVariable` in a nest arrives as an `Expr`, and other values as they are. The function returns a nest of
/// `Expr`. A result keeps the lengths of an argument whose first two axes it shares.
template <class F, class... Arguments>
auto lift(const F& f, const Arguments&... arguments) {
  std::vector<NeuralVariable> sources;
  const auto on_side = [&](bool test) {
    const auto pick = [&]<class T>(const T& leaf, const std::string& /*path*/) {
      if constexpr (std::is_same_v<T, NeuralVariable>) {
        if (!test) sources.push_back(leaf);
        return test ? leaf.test() : leaf.train();
      } else {
        return leaf;
      }
    };
    return f(detail::map_leaves(arguments, {}, pick)...);
  };
  const auto train = on_side(false);
  const std::vector<Expr> test = flatten(detail::any_sides_differ(sources) ? on_side(true) : train);
  std::size_t next = 0;
  return detail::map_leaves(train, {}, [&](const Expr& leaf, const std::string& /*path*/) {
    return detail::derived_from(sources, leaf, test.at(next++));
  });
}

/// An operand beside a `NeuralVariable`: another one, or an expression, variable or number that serves both sides.
class NeuralOperand {
 public:
  NeuralOperand(const NeuralVariable& value) : value_(value) {}
  NeuralOperand(const Expr& value) : value_(value) {}
  NeuralOperand(const Variable& variable) : value_(variable.read()) {}
  template <class T>
    requires std::is_arithmetic_v<T> || std::same_as<T, Operand>
  NeuralOperand(const T& value) : shared_(value) {}

 private:
  friend struct NeuralOperands;

  NeuralVariable value_;
  /// Used when `value_` is undefined.
  std::optional<Operand> shared_;
};

// The ops of ops.hpp, on both tensors. Operands that have lengths must have equal ones, which pass to the result.
//
// An op that works across steps or rows honours them. Reductions and softmax leave the padding out. `flip` turns each
// row within its own length. `slice`, `pad`, `split`, `concat` and `gather` adjust the lengths, or refuse where rows
// would get holes. A result that is no longer `[steps, batch, ...]` has no lengths, and zeros for the padding.

NeuralVariable operator+(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator+(const Operand& a, const NeuralVariable& b);
NeuralVariable operator-(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator-(const Operand& a, const NeuralVariable& b);
NeuralVariable operator*(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator*(const Operand& a, const NeuralVariable& b);
NeuralVariable operator/(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator/(const Operand& a, const NeuralVariable& b);
NeuralVariable operator%(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator%(const Operand& a, const NeuralVariable& b);
NeuralVariable pow(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable pow(const Operand& a, const NeuralVariable& b);
NeuralVariable maximum(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable maximum(const Operand& a, const NeuralVariable& b);
NeuralVariable minimum(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable minimum(const Operand& a, const NeuralVariable& b);
NeuralVariable operator<(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator<(const Operand& a, const NeuralVariable& b);
NeuralVariable operator<=(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator<=(const Operand& a, const NeuralVariable& b);
NeuralVariable operator>(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator>(const Operand& a, const NeuralVariable& b);
NeuralVariable operator>=(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator>=(const Operand& a, const NeuralVariable& b);
NeuralVariable operator==(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator==(const Operand& a, const NeuralVariable& b);
NeuralVariable operator!=(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator!=(const Operand& a, const NeuralVariable& b);
NeuralVariable operator&&(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator&&(const Expr& a, const NeuralVariable& b);
NeuralVariable operator||(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable operator||(const Expr& a, const NeuralVariable& b);
NeuralVariable clamp(const NeuralVariable& x, const NeuralOperand& low, const NeuralOperand& high);
NeuralVariable clamp(const Expr& x, const NeuralVariable& low, const NeuralOperand& high);
NeuralVariable clamp(const Expr& x, const Operand& low, const NeuralVariable& high);
NeuralVariable select(const NeuralVariable& condition, const NeuralOperand& if_true, const NeuralOperand& if_false);
NeuralVariable select(const Expr& condition, const NeuralVariable& if_true, const NeuralOperand& if_false);
NeuralVariable select(const Expr& condition, const Operand& if_true, const NeuralVariable& if_false);

inline NeuralVariable operator-(const NeuralVariable& x) { return detail::on_elements(operator-, x); }
inline NeuralVariable operator!(const NeuralVariable& x) { return detail::on_elements(operator!, x); }
inline NeuralVariable is_finite(const NeuralVariable& x) { return detail::on_elements(is_finite, x); }
inline NeuralVariable abs(const NeuralVariable& x) { return detail::on_elements(abs, x); }
inline NeuralVariable sign(const NeuralVariable& x) { return detail::on_elements(sign, x); }
inline NeuralVariable floor(const NeuralVariable& x) { return detail::on_elements(floor, x); }
inline NeuralVariable square(const NeuralVariable& x) { return detail::on_elements(square, x); }
inline NeuralVariable sqrt(const NeuralVariable& x) { return detail::on_elements(sqrt, x); }
inline NeuralVariable rsqrt(const NeuralVariable& x) { return detail::on_elements(rsqrt, x); }
inline NeuralVariable exp(const NeuralVariable& x) { return detail::on_elements(exp, x); }
inline NeuralVariable log(const NeuralVariable& x) { return detail::on_elements(log, x); }
inline NeuralVariable log1p(const NeuralVariable& x) { return detail::on_elements(log1p, x); }
inline NeuralVariable sin(const NeuralVariable& x) { return detail::on_elements(sin, x); }
inline NeuralVariable cos(const NeuralVariable& x) { return detail::on_elements(cos, x); }
inline NeuralVariable erf(const NeuralVariable& x) { return detail::on_elements(erf, x); }
inline NeuralVariable tanh(const NeuralVariable& x) { return detail::on_elements(tanh, x); }
inline NeuralVariable sigmoid(const NeuralVariable& x) { return detail::on_elements(sigmoid, x); }
inline NeuralVariable relu(const NeuralVariable& x) { return detail::on_elements(relu, x); }
inline NeuralVariable softplus(const NeuralVariable& x) { return detail::on_elements(softplus, x); }
inline NeuralVariable identity(const NeuralVariable& x) { return detail::on_elements(identity, x); }
inline NeuralVariable stop_gradient(const NeuralVariable& x) { return detail::on_elements(stop_gradient, x); }
inline NeuralVariable zeros_like(const NeuralVariable& x) { return detail::on_elements(zeros_like, x); }
inline NeuralVariable ones_like(const NeuralVariable& x) { return detail::on_elements(ones_like, x); }
NeuralVariable cast(const NeuralVariable& x, DType dtype);

NeuralVariable sum(const NeuralVariable& x);
NeuralVariable sum(const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes = false);
NeuralVariable mean(const NeuralVariable& x);
NeuralVariable mean(const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes = false);
NeuralVariable max(const NeuralVariable& x);
NeuralVariable max(const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes = false);
NeuralVariable min(const NeuralVariable& x);
NeuralVariable min(const NeuralVariable& x, const std::vector<int>& axes, bool keep_axes = false);
NeuralVariable argmax(const NeuralVariable& x, int axis = -1);
NeuralVariable log_sum_exp(const NeuralVariable& x, int axis = -1);
NeuralVariable softmax(const NeuralVariable& x, int axis = -1);
NeuralVariable log_softmax(const NeuralVariable& x, int axis = -1);

NeuralVariable matmul(const NeuralVariable& a, const NeuralOperand& b);
NeuralVariable matmul(const Expr& a, const NeuralVariable& b);
NeuralVariable linear(const NeuralVariable& x, const NeuralOperand& weight);
NeuralVariable linear(const Expr& x, const NeuralVariable& weight);

NeuralVariable reshape(const NeuralVariable& x, const Shape& shape);
NeuralVariable expand_dims(const NeuralVariable& x, int axis);
NeuralVariable squeeze(const NeuralVariable& x, int axis);
NeuralVariable broadcast_to(const NeuralVariable& x, const Shape& shape);
NeuralVariable transpose(const NeuralVariable& x, const std::vector<int>& order);
NeuralVariable transpose(const NeuralVariable& x);
NeuralVariable flip(const NeuralVariable& x, int axis);
NeuralVariable slice(const NeuralVariable& x, int axis, const Dim& begin, const Dim& end);
std::vector<NeuralVariable> split(const NeuralVariable& x, int parts, int axis = -1);
NeuralVariable pad(const NeuralVariable& x, int axis, const Dim& before, const Dim& after);
NeuralVariable concat(const std::vector<NeuralVariable>& parts, int axis = -1);
template <class... Parts>
  requires(sizeof...(Parts) > 1 && (std::same_as<Parts, NeuralVariable> || ...) &&
           (std::constructible_from<NeuralVariable, Parts> && ...))
NeuralVariable concat(const Parts&... parts) {
  return concat(std::vector<NeuralVariable>{NeuralVariable(parts)...}, -1);
}
NeuralVariable stack(const std::vector<NeuralVariable>& parts, int axis = 0);

/// Indices in the padding may be anything.
NeuralVariable gather(const NeuralVariable& table, const NeuralOperand& indices, int axis = 0);
NeuralVariable gather(const Expr& table, const NeuralVariable& indices, int axis = 0);
NeuralVariable scatter_add(const NeuralVariable& table, const NeuralOperand& indices, const NeuralOperand& values,
                           int axis = 0);
NeuralVariable scatter_add(const Expr& table, const NeuralVariable& indices, const NeuralOperand& values, int axis = 0);
NeuralVariable scatter_add(const Expr& table, const Expr& indices, const NeuralVariable& values, int axis = 0);
NeuralVariable one_hot(const NeuralVariable& indices, const Dim& classes, DType dtype = float32);

}  // namespace gyre
