// Recognises a loop as ONNX's LSTM, GRU or RNN op from its equations, whatever layer made it. The `match_` functions
// take the next state apart, down to the argument of each gate. `Gate` writes such an argument as a linear function of
// the input and the state, whose coefficients are the op's weights:
//
//     sigmoid(slice(x A + h B + b))   becomes   W = those columns of A,  R = those of B,  bias = those of b

#include "exchange/onnx/standard_cell.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/graph/op.hpp"
#include "core/ops/int8.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

using Values = std::vector<float>;

/// Bounds the walk through a sum whose terms share their parts.
constexpr int max_sum_depth = 8;

/// The operand of `x` if `op` made it. Here and below, an undefined value matches nothing.
Expr inside(const Expr& x, const Op& op) { return x.defined() && made_by(x, op) ? x.node()->operands[0] : Expr(); }

/// The operands of `x` in both orders, if `op` made it.
std::vector<std::pair<Expr, Expr>> pairings(const Expr& x, const Op& op) {
  if (!inside(x, op).defined()) return {};
  const std::vector<Expr>& operands = x.node()->operands;
  return {{operands[0], operands[1]}, {operands[1], operands[0]}};
}

/// `a`, if `x` is `sigmoid(a) * factor`.
Expr gate_on(const Expr& x, const Expr& factor) {
  for (const auto& [gate, other] : pairings(x, op::multiply)) {
    if (other.is(factor)) return inside(gate, op::sigmoid);
  }
  return {};
}

/// `a` and `b`, if `x` is `sigmoid(a) * b` and `op` made `b`.
std::pair<Expr, Expr> gated(const Expr& x, const Op& op) {
  for (const auto& [gate, other] : pairings(x, op::multiply)) {
    if (made_by(gate, op::sigmoid) && made_by(other, op)) return {inside(gate, op::sigmoid), other};
  }
  return {};
}

/// A gate's argument `[batch, units]` as a sum: a bias, values times matrices, and values times a factor per unit.
/// Terms are taken out as they become weights of the op, and the gate fits if none is left.
class Gate {
 public:
  Gate(const Expr& x, std::int64_t units) : units_(units), bias_(units) {
    known_ = x.defined() && x.rank() == 2 && x.shape(1) == units && collect(x, 0, 0);
  }

  bool is_used_up() const { return known_ && matrices_.empty() && factors_.empty(); }
  const Values& bias() const { return bias_; }
  /// `[units, width of x]`
  Values take_matrix(const Expr& x) { return take(matrices_, x, units_ * x.shape(1).value()); }
  Values take_factors(const Expr& x) { return take(factors_, x, units_); }

  /// A value other than `x` that is multiplied by a matrix.
  Expr multiplied_beside(const Expr& x) const {
    const auto found = std::ranges::find_if(matrices_, [&](const auto& term) { return !term.first.is(x); });
    return found == matrices_.end() ? Expr() : found->first;
  }

  /// Takes out a term that is added as it is.
  Expr take_plain_term() {
    if (factors_.size() != 1 || factors_.begin()->second != Values(units_, 1)) return {};
    return factors_.extract(factors_.begin()).key();
  }

 private:
  using Terms = std::unordered_map<Expr, Values>;

  static Values take(Terms& terms, const Expr& x, std::int64_t size) {
    auto term = terms.extract(x);
    return term.empty() ? Values(size) : std::move(term.mapped());
  }

  /// Adds the columns of `x` from `first` on.
  bool collect(const Expr& x, std::int64_t first, int depth) {
    const Node& node = *x.node();
    if (made_by(x, op::constant)) return add_row(x, first, bias_);
    if (depth > max_sum_depth || x.rank() != 2 || !x.shape(1).is_constant() || x.shape(1).value() < first + units_) {
      return false;
    }
    if (made_by(x, op::add)) {
      return collect(node.operands[0], first, depth + 1) && collect(node.operands[1], first, depth + 1);
    }
    if (made_by(x, op::slice) && node.attributes.ints[0] == 1 && !can_fail(node)) {
      return collect(node.operands[0], first + node.attributes.dims[0].value(), depth + 1);
    }
    if (is_int8(node)) return false;
    if (made_by(x, op::matmul) && made_by(node.operands[1], op::constant)) return add_matrix(node, first);
    if (x.shape(1) != units_) return false;
    for (const auto& [factor, value] : pairings(x, op::multiply)) {
      if (made_by(factor, op::constant)) return add_row(factor, 0, factors_.try_emplace(value, units_).first->second);
    }
    for (float& factor : factors_.try_emplace(x, units_).first->second) factor += 1;
    return true;
  }

  bool add_row(const Expr& constant, std::int64_t first, Values& accumulator) const {
    const Tensor& row = constant.node()->attributes.tensor;
    const bool is_scalar = row.size() == 1;
    if (!is_scalar && (row.size() != row.shape().back() || row.size() < first + units_)) return false;
    for (std::int64_t unit = 0; unit < units_; ++unit)
      accumulator[unit] += row.values<float>()[is_scalar ? 0 : first + unit];
    return true;
  }

  bool add_matrix(const Node& product, std::int64_t first) {
    const Tensor& matrix = product.operands[1].node()->attributes.tensor;
    const bool by_rows = product.attributes.ints[0] != 0;
    const std::int64_t width = matrix.shape()[by_rows ? 1 : 0];
    const std::int64_t unit_stride = by_rows ? width : 1;
    const std::int64_t stride = by_rows ? 1 : matrix.shape()[1];
    const std::span<const float> values = matrix.values<float>();
    Values& accumulator = matrices_.try_emplace(product.operands[0], units_ * width).first->second;
    for (std::int64_t unit = 0; unit < units_; ++unit) {
      for (std::int64_t i = 0; i < width; ++i)
        accumulator[unit * width + i] += values[(first + unit) * unit_stride + i * stride];
    }
    return true;
  }

  std::int64_t units_;
  bool known_ = false;
  Values bias_;
  Terms matrices_;
  Terms factors_;
};

void append(Values& all, const Values& more) { all.insert(all.end(), more.begin(), more.end()); }

/// Collects the gates of one guess at what a loop is, in ONNX's order.
class Match {
 public:
  Match(const Loop& loop, std::size_t output_state)
      : x(loop.sequences[0].parameter),
        h(loop.carries[output_state].parameter),
        next(loop.carries[output_state].next),
        units(h.shape(1).value()) {}

  Gate gate(const Expr& argument) const { return {argument, units}; }

  /// `recurrent` is what the gate's recurrent matrix multiplies.
  void add(Gate gate, const Expr& recurrent) {
    const Values matrix = gate.take_matrix(recurrent);
    add(std::move(gate), matrix, Values(units));
  }

  void add(Gate gate, const Values& state_matrix, const Values& state_bias) {
    append(input_weights_, gate.take_matrix(x));
    append(state_weights_, state_matrix);
    append(input_biases_, gate.bias());
    append(state_biases_, state_bias);
    fits_ = fits_ && gate.is_used_up();
  }

  std::optional<StandardCell> finish(StandardCell cell) {
    if (!fits_) return {};
    const std::int64_t rows = std::ssize(input_biases_);
    append(input_biases_, state_biases_);
    cell.input_weights = Tensor::of({1, rows, x.shape(1).value()}, input_weights_);
    cell.state_weights = Tensor::of({1, rows, units}, state_weights_);
    cell.biases = Tensor::of({1, 2 * rows}, input_biases_);
    cell.attributes.push_back({"hidden_size", units});
    return cell;
  }

  Expr x;
  Expr h;
  Expr next;
  std::int64_t units;

 private:
  Values input_weights_, state_weights_, input_biases_, state_biases_;
  bool fits_ = true;
};

/// `a`, if `x` is `relu(a)`.
Expr rectified(const Expr& x) {
  const Expr condition = inside(x, op::select);
  const Expr a = inside(condition, op::less_equal);
  const bool fits = a.defined() && is_filled_with(condition.node()->operands[1], 0) &&
                    is_filled_with(x.node()->operands[1], 0) && x.node()->operands[2].is(a);
  return fits ? a : Expr();
}

std::optional<StandardCell> match_rnn(const Loop& loop) {
  Match match(loop, 0);
  const bool is_tanh = made_by(match.next, op::tanh);
  match.add(match.gate(is_tanh ? inside(match.next, op::tanh) : rectified(match.next)), match.h);
  const std::vector<std::string> activations{is_tanh ? "Tanh" : "Relu"};
  return match.finish({.op = "RNN", .states = {0}, .attributes = {{"activations", activations}}});
}

/// The candidate is `tanh(W x + b + r (R h + b'))`, or `tanh(W x + b + R (r h))`.
std::optional<StandardCell> match_gru_gates(Match match, const Expr& update, Gate candidate) {
  match.add(match.gate(update), match.h);
  const Expr after = candidate.take_plain_term();
  if (after.defined()) {
    const auto factors = pairings(after, op::multiply);
    const auto found = std::ranges::find_if(factors, [](const auto& pair) { return made_by(pair.first, op::sigmoid); });
    if (found == factors.end()) return {};
    Gate recurrent = match.gate(found->second);
    const Values matrix = recurrent.take_matrix(match.h);
    if (!recurrent.is_used_up()) return {};
    match.add(match.gate(inside(found->first, op::sigmoid)), match.h);
    match.add(std::move(candidate), matrix, recurrent.bias());
  } else {
    const Expr before = candidate.multiplied_beside(match.x);
    const Expr reset = gate_on(before, match.h);
    if (!reset.defined()) return {};
    match.add(match.gate(reset), match.h);
    match.add(std::move(candidate), before);
  }
  return match.finish({.op = "GRU", .states = {0}, .attributes = {{"linear_before_reset", after.defined() ? 1 : 0}}});
}

/// `h = n + z (h - n)`
std::optional<StandardCell> match_gru(const Loop& loop) {
  const Match match(loop, 0);
  for (const auto& [n, kept] : pairings(match.next, op::add)) {
    const auto [update, difference] = gated(kept, op::subtract);
    if (update.defined() && inside(difference, op::subtract).is(match.h) && difference.node()->operands[1].is(n)) {
      return match_gru_gates(match, update, match.gate(inside(n, op::tanh)));
    }
  }
  return {};
}

/// `c = f c + i tanh(g)` and `h = o tanh(c)`
std::optional<StandardCell> match_lstm(const Loop& loop, std::size_t output_state) {
  const Loop::Carry& c = loop.carries[1 - output_state];
  const auto [output, squashed] = gated(loop.carries[output_state].next, op::tanh);
  if (!inside(squashed, op::tanh).is(c.next)) return {};
  for (const auto& [kept, added] : pairings(c.next, op::add)) {
    const Expr forget = gate_on(kept, c.parameter);
    const auto [input, candidate] = gated(added, op::tanh);
    if (!forget.defined() || !input.defined()) continue;
    Match match(loop, output_state);
    Values peepholes;
    for (const auto& [argument, seen] : {std::pair{input, c.parameter}, {output, c.next}, {forget, c.parameter}}) {
      Gate gate = match.gate(argument);
      append(peepholes, gate.take_factors(seen));
      match.add(std::move(gate), match.h);
    }
    match.add(match.gate(inside(candidate, op::tanh)), match.h);
    StandardCell cell{.op = "LSTM", .states = {output_state, 1 - output_state}};
    if (peepholes != Values(peepholes.size())) cell.peepholes = Tensor::of({1, 3 * match.units}, peepholes);
    return match.finish(std::move(cell));
  }
  return {};
}

/// Whether the loop reads one sequence, and it and the states are float32 `[batch, width]` with the same rows.
bool has_standard_operands(const Loop& loop) {
  if (loop.stops() || loop.sequences.size() != 1 || loop.carries.empty() || loop.carries.size() > 2) return false;
  const auto has_rows = [&](const auto& part) { return part.per_row || !loop.lengths.defined(); };
  const auto is_matrix = [&](const auto& part) {
    const Type& type = type_of(part.parameter);
    return type.dtype == float32 && !type.array && type.shape.size() == 2 && type.shape[1].is_constant() &&
           type.shape[1] != 0 && type.shape[0] == loop.sequences[0].parameter.shape(0) && has_rows(part);
  };
  return is_matrix(loop.sequences[0]) && std::ranges::all_of(loop.carries, is_matrix) &&
         loop.carries[0].parameter.shape() == loop.carries.back().parameter.shape() &&
         std::ranges::all_of(loop.outputs, has_rows);
}

}  // namespace

std::optional<StandardCell> match_standard_cell(const Loop& loop) {
  if (!has_standard_operands(loop)) return {};
  std::optional<StandardCell> cell = loop.carries.size() == 1 ? match_gru(loop) : match_lstm(loop, 0);
  if (!cell) cell = loop.carries.size() == 1 ? match_rnn(loop) : match_lstm(loop, 1);
  if (!cell) return {};
  const Expr h = loop.carries[cell->states[0]].next;
  if (!std::ranges::all_of(loop.outputs, [&](const Loop::Output& output) { return output.value.is(h); })) return {};
  return cell;
}

}  // namespace gyre
