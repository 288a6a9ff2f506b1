// LSTM, GRU and RNN, as loops over their equations.
#include <algorithm>

#include "core/graph/op.hpp"
#include "core/messages/suggest.hpp"
#include "exchange/onnx_import/loop_builder.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

struct ChosenActivation {
  const Activation* activation = nullptr;
  double alpha = 0;
  double beta = 0;

  Expr operator()(const Expr& x) const { return activation->apply(x, alpha, beta); }
};

/// What one direction of a node computes with.
struct Cell {
  std::int64_t size = 0;
  Expr input_weights;
  Expr hidden_weights;
  /// These three are undefined if the node has none.
  Expr input_bias;
  Expr hidden_bias;
  Expr peepholes;
  std::vector<ChosenActivation> activations;
  std::optional<double> clip;
  /// `input_forget` of an LSTM, or `linear_before_reset` of a GRU.
  bool variant = false;

  Expr gates(const Expr& all, int first, int count = 1, int axis = -1) const {
    return slice(all, axis, first * size, (first + count) * size);
  }
  Expr activate(std::size_t function, const Expr& x) const {
    return activations[function](clip ? clamp(x, -*clip, *clip) : x);
  }
  Expr from_input(const Expr& x, const Expr& bias) const {
    return bias.defined() ? linear(x, input_weights) + bias : linear(x, input_weights);
  }
  Expr both_biases() const { return input_bias.defined() ? input_bias + hidden_bias : Expr(); }
};

using States = std::vector<Expr>;

States rnn_step(const Cell& cell, const Expr& x, const States& state) {
  return {cell.activate(0, cell.from_input(x, cell.both_biases()) + linear(state[0], cell.hidden_weights))};
}

/// The gates are in the order update, reset, new.
States gru_step(const Cell& cell, const Expr& x, const States& state) {
  const Expr& h = state[0];
  const Expr given = cell.from_input(x, cell.variant ? cell.input_bias : cell.both_biases());
  Expr recalled = linear(h, cell.variant ? cell.hidden_weights : cell.gates(cell.hidden_weights, 0, 2, 0));
  if (cell.variant && cell.hidden_bias.defined()) recalled = recalled + cell.hidden_bias;
  const Expr update = cell.activate(0, cell.gates(given, 0) + cell.gates(recalled, 0));
  const Expr reset = cell.activate(0, cell.gates(given, 1) + cell.gates(recalled, 1));
  const Expr past =
      cell.variant ? reset * cell.gates(recalled, 2) : linear(reset * h, cell.gates(cell.hidden_weights, 2, 1, 0));
  const Expr fresh = cell.activate(1, cell.gates(given, 2) + past);
  return {fresh + update * (h - fresh)};
}

/// The gates are in the order input, output, forget, new.
States lstm_step(const Cell& cell, const Expr& x, const States& state) {
  const Expr all = cell.from_input(x, cell.both_biases()) + linear(state[0], cell.hidden_weights);
  const auto gate = [&](int index, const Expr& memory) {
    const Expr own = cell.gates(all, index);
    return cell.activate(0, cell.peepholes.defined() ? own + cell.gates(cell.peepholes, index) * memory : own);
  };
  const Expr input = gate(0, state[1]);
  const Expr forget = cell.variant ? 1 - input : gate(2, state[1]);
  const Expr memory = forget * state[1] + input * cell.activate(1, cell.gates(all, 3));
  // ONNX Runtime does not clip the memory.
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct CellKind {
  int gates;
  std::size_t states;
  std::vector<std::string> activations;
  const char* variant;
  States (*step)(const Cell&, const Expr&, const States&);
};

/// For all directions. The alphas and betas go, in order, to the functions that take one.
std::vector<ChosenActivation> activations_of(Call& c, const CellKind& kind, std::int64_t directions) {
  std::vector<std::string> names;
  for (std::int64_t i = 0; i < directions; ++i)
    names.insert(names.end(), kind.activations.begin(), kind.activations.end());
  if (const Attribute* given = c.find("activations", Attribute::Kind::texts)) {
    // RNN's default has two, even for one direction.
    if (given->texts.size() != names.size() && (kind.gates != 1 || given->texts.size() != 2))
      fail("it has ", given->texts.size(), " activations, but needs ", names.size());
    std::copy_n(given->texts.begin(), names.size(), names.begin());
  }
  std::vector<ChosenActivation> chosen;
  for (const std::string& name : names) {
    if (chosen.emplace_back(ChosenActivation{find_activation(name)}).activation == nullptr)
      fail<Unsupported>("Gyre does not have the activation ", in_quotes(name));
  }
  const auto share_out = [&](const char* attribute, std::optional<double> Activation::* fallback,
                             double ChosenActivation::* value) {
    const Attribute* given = c.find(attribute, Attribute::Kind::reals);
    std::size_t next = 0;
    for (ChosenActivation& function : chosen) {
      const std::optional<double>& taken = function.activation->*fallback;
      if (taken) function.*value = given != nullptr && next < given->reals.size() ? given->reals[next++] : *taken;
    }
    // Spare ones suggest a list with one for every function, which must then mean the same.
    for (std::size_t i = 0; given != nullptr && next < given->reals.size() && i < chosen.size(); ++i) {
      if ((chosen[i].activation->*fallback).has_value() &&
          (i >= given->reals.size() || chosen[i].*value != given->reals[i]))
        fail<Unsupported>("its ", attribute, " must have a number only for each activation that takes one");
    }
  };
  share_out("activation_alpha", &Activation::alpha, &ChosenActivation::alpha);
  share_out("activation_beta", &Activation::beta, &ChosenActivation::beta);
  return chosen;
}

/// Undefined if every row is known to be full.
Expr lengths_of(Call& c, const Expr& x) {
  if (!c.has(4)) return {};
  Expr lengths = require_shape(c[4], {x.shape(1)}, "its sequence_lens");
  if (!is_integer(lengths.dtype())) fail("its sequence_lens must be integers, but are ", lengths);
  // Exporters repeat the number of steps for each row.
  Expr each = c[4];
  while (made_by(each, op::broadcast) || made_by(each, op::reshape) ||
         (made_by(each, op::cast) && is_integer(each.node()->operands[0].dtype())))
    each = each.node()->operands[0];
  const auto is_full = [&](const Dim& length) { return length == x.shape(0); };
  return KnownValues::has_dims(each) && std::ranges::all_of(c.known.dims(each), is_full) ? Expr() : lengths;
}

/// The outputs `[steps, batch, size]`, and then the last states.
States run_direction(Call& c, const CellKind& kind, const Cell& cell, const Expr& x, const Expr& lengths,
                     const States& initial, bool reverse) {
  if (x.shape(0) == 1 && !lengths.defined()) {
    States results = kind.step(cell, squeeze(x, 0), initial);
    results.insert(results.begin(), expand_dims(results[0], 0));
    return results;
  }
  LoopBuilder loop(c.graph, {.name = c.node.name, .steps = x.shape(0), .reverse = reverse, .lengths = lengths});
  States state;
  for (const Expr& start : initial) state.push_back(loop.add_carry(start));
  state = kind.step(cell, loop.add_sequence(x), state);
  for (std::size_t i = 0; i < state.size(); ++i) loop.set_next(i, state[i]);
  loop.add_output(state[0]);
  const LoopResults done = loop.finish();
  States results = done.stacks;
  // As in ONNX Runtime, a row of no steps ends with zeros.
  for (const Expr& last : done.finals)
    results.push_back(lengths.defined() ? select(expand_dims(lengths, 1) > 0, last, 0) : last);
  return results;
}

Expr recurrent_op(Call& c, const CellKind& kind) {
  const bool batch_first = c.flag("layout");
  const auto batch_second = [&](const Expr& value) {
    if (value.rank() != 3) fail("it needs values of three axes, but got ", value);
    return batch_first ? transpose(value, {1, 0, 2}) : value;
  };
  const Expr x = batch_second(c[0]);
  const std::string direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t directions = direction == "bidirectional" ? 2 : 1;
  const std::int64_t size = c.integer("hidden_size", c.weight(2).shape(-1).value());
  if (size < 1) fail("it has the bad hidden_size ", size);
  const Dim width = Dim(size) * kind.gates;
  const Expr input_weights = require_shape(c.weight(1), {directions, width, c.weight(1).shape(-1)}, "its input W");
  const Expr hidden_weights = require_shape(c.weight(2), {directions, width, size}, "its input R");
  const Expr biases = c.has(3) ? require_shape(c.weight(3), {directions, 2 * width}, "its input B") : Expr();
  const bool has_peepholes = kind.states == 2 && c.has(7);
  const Expr peepholes = has_peepholes ? require_shape(c.weight(7), {directions, 3 * size}, "its input P") : Expr();
  const std::vector<ChosenActivation> activations = activations_of(c, kind, directions);
  const Expr lengths = lengths_of(c, x);
  const Shape state_shape{directions, x.shape(1), size};
  States initial;
  for (std::size_t i = 5; i < 5 + kind.states; ++i) {
    initial.push_back(c.has(i) ? require_shape(batch_second(c[i]), state_shape, c.node.op + ": its initial state")
                               : Expr());
  }
  c.translator.recurrences.push_back({x.shape(0), x.shape(1)});

  std::vector<States> results(1 + kind.states);
  for (std::int64_t side = 0; side < directions; ++side) {
    const auto first_activation = activations.begin() + side * std::ssize(kind.activations);
    Cell cell{.size = size,
              .input_weights = input_weights[side],
              .hidden_weights = hidden_weights[side],
              .input_bias = biases.defined() ? slice(biases[side], 0, 0, width) : Expr(),
              .hidden_bias = biases.defined() ? slice(biases[side], 0, width, 2 * width) : Expr(),
              .peepholes = has_peepholes ? peepholes[side] : Expr(),
              .activations = {first_activation, first_activation + std::ssize(kind.activations)},
              .variant = kind.variant != nullptr && c.flag(kind.variant)};
    if (const Attribute* clip = c.find("clip", Attribute::Kind::real)) cell.clip = clip->reals[0];
    States start;
    for (const Expr& given : initial)
      start.push_back(given.defined() ? given[side] : c.graph.zeros(x.dtype(), {x.shape(1), size}));
    const States own = run_direction(c, kind, cell, x, lengths, start, side == 1 || direction == "reverse");
    for (std::size_t i = 0; i < own.size(); ++i) results[i].push_back(own[i]);
  }
  for (std::size_t i = 1; i < results.size(); ++i) c.give(i, stack(results[i], batch_first ? 1 : 0));
  return batch_first ? transpose(stack(results[0], 1), {2, 0, 1, 3}) : stack(results[0], 1);
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", [](Call& c) { return recurrent_op(c, {3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset", gru_step}); }},
      {"LSTM", [](Call& c) { return recurrent_op(c, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", lstm_step}); }},
      {"RNN", [](Call& c) { return recurrent_op(c, {1, 1, {"Tanh"}, nullptr, rnn_step}); }}};
}

}  // namespace gyre::onnx_import
