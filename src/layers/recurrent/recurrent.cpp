// What every recurrent layer does around its cell's `step`: initial and carried state, dropout and zoneout, stacking
// and directions. A pass is one layer of the stack in one direction, and is one `scan` over the steps (`run_pass`).

#include "gyre/layers/recurrent.hpp"

#include <algorithm>
#include <map>

#include "core/graph/dim_terms.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/layers/dropout.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"
#include "layers/recurrent/recurrent_dropout.hpp"
#include "layers/recurrent/recurrent_weights.hpp"

namespace gyre {
namespace {

using State = RecurrentLayer::State;

constexpr int max_layers = 256;
constexpr std::size_t max_state_axes = 4;
constexpr std::int64_t max_state_units = 1 << 16;

NeuralVariable side_by_side(const std::vector<NeuralVariable>& parts) {
  return parts.size() == 1 ? parts[0] : concat(parts);
}

Shape for_each_row(const Dim& rows, const Sizes& shape) {
  Shape whole{rows};
  whole.insert(whole.end(), shape.begin(), shape.end());
  return whole;
}

std::int64_t units_of(const Sizes& shape) { return element_count(Shape(shape.begin(), shape.end())).value(); }

NeuralVariable flat_rows(const NeuralVariable& x) {
  const Shape& shape = x.train().shape();
  return reshape(x, {shape[0], element_count({shape.begin() + 1, shape.end()})});
}

/// In training, each unit keeps its old value with probability `rate`. States of one shape share their draws, so that
/// states which only make sense together stay together.
State zone_out(const State& before, State after, const std::vector<double>& rates) {
  std::map<std::string, Expr> draws;
  for (std::size_t i = 0; i < after.size(); ++i) {
    const double rate = rates[rates.size() == 1 ? 0 : i];
    if (rate == 0) continue;
    Expr& draw = draws[to_string(after[i].train().shape())];
    if (!draw.defined()) draw = uniform_like(after[i]);
    after[i] = NeuralVariable(select(draw < rate, before[i].train(), after[i].train()),
                              rate * before[i].test() + (1 - rate) * after[i].test());
  }
  return after;
}

}  // namespace

struct RecurrentLayer::Stepped {
  NeuralVariable output;
  State state;
};

struct RecurrentLayer::Pass {
  State last;
  NeuralVariable last_output;
  /// The output at each step, and the other states if they are asked for.
  State sequences;
};

RecurrentLayer::Settings::Settings(const Options& options)
    : size(options.required<std::int64_t>("size", "The number of units, in each layer and direction.",
                                          between(1, max_state_units))),
      layers(options.get("layers", 1, "How many are stacked.", between(1, max_layers))),
      bidirectional(options.get("bidirectional", false, "Runs both ways, and puts the outputs side by side.")),
      reverse(options.get("reverse", false, "Runs from each sequence's end to its start.")),
      output(options.get("output", "sequence",
                         "The output at each step, each direction's final output, or all states at each step.",
                         one_of({"sequence", "last", "states"}))),
      learns_initial_state(options.get("initial_state", "zeros", "The start of states that no further input gives.",
                                       one_of({"zeros", "learned"})) == "learned"),
      steps(options.optional<std::int64_t>("steps", "Takes one vector as input, and runs this many steps on it.",
                                           between(1, max_units))),
      input_dropout(options.get("input_dropout", 0.0, "Dropout on the input, drawn anew at each step.", fraction())),
      recurrent_dropout(options.get("recurrent_dropout", 0.0,
                                    "Dropout on the output where it feeds the next step's products, with one mask for "
                                    "each sequence.",
                                    fraction())),
      dropout(options.get("dropout", 0.0, "Dropout between stacked layers.", fraction())),
      zoneout(options.get("zoneout", std::vector<double>{0.0},
                          "The chance that a unit keeps its value for a step: one rate, or one for each state.",
                          fraction())) {
  if (bidirectional && reverse) options.fail("reverse", "a bidirectional layer already runs both ways; leave one out");
  if (dropout > 0 && layers == 1) {
    options.fail("dropout",
                 "this acts between stacked layers, and there is only one; use \"input_dropout\", "
                 "\"recurrent_dropout\" or a dropout layer");
  }
}

RecurrentLayer::RecurrentLayer(const Options& options) : Layer(options), settings_(options), states_{{"h", {size()}}} {
  set_usual_initializer(init::fan_in(size()));
}

std::size_t RecurrentLayer::add_state(const std::string& name, std::optional<std::int64_t> width) {
  for (const DeclaredState& state : states_) {
    if (state.name == name) fail("a cell has two states named ", in_quotes(name));
  }
  states_.push_back({name, {width.value_or(size())}});
  return states_.size() - 1;
}

void RecurrentLayer::set_output_state(const std::string& name, std::int64_t width) {
  if (!output_is_state_) fail("after declare_states the output is no state; leave set_output_state out");
  states_[0] = {name, {width}};
}

void RecurrentLayer::declare_states(const std::vector<DeclaredState>& states) {
  if (settings_.recurrent_dropout > 0) {
    options().fail("recurrent_dropout",
                   "this cell's output does not feed its next step; use \"zoneout\" or \"input_dropout\"");
  }
  output_is_state_ = false;
  states_.clear();
  for (const DeclaredState& state : states) {
    std::int64_t units = 1;
    for (const std::int64_t size : state.shape)
      units = size < 1 || size > max_units || units == 0 || units > max_units ? 0 : units * size;
    if (state.shape.empty() || state.shape.size() > max_state_axes || units < 1 || units > max_units) {
      fail("the state ", in_quotes(state.name), " has the shape ", state.shape, "; it needs 1 to ", max_state_axes,
           " axes, and 1 to ", max_units, " elements");
    }
    add_state(state.name);
    states_.back().shape = state.shape;
  }
}

Expr RecurrentLayer::recurrent_weight(const std::string& name, std::int64_t gates, std::int64_t inputs) {
  names_recurrent_weights_ = true;
  const Sizes shape{gates * size(), inputs};
  const Initializer chosen = initializers().recurrent_weights;
  return chosen ? parameter(name, shape, gate_by_gate(chosen, gates)) : weight(name, shape);
}

std::string RecurrentLayer::enter_pass(int pass) {
  const bool numbered = always_numbered_ || settings_.layers * directions() > 1;
  std::string suffix = numbered ? message("_l", pass / directions(), pass % directions() == 1 ? "_reverse" : "") : "";
  set_scope(suffix);
  return suffix;
}

State RecurrentLayer::first_state(const NeuralVariable& like, const std::vector<State>& given, int pass) {
  if (std::ssize(given) > settings_.layers * directions()) {
    fail("there are initial states for ", given.size(), " layers and directions, not ",
         settings_.layers * directions());
  }
  State state = pass < std::ssize(given) ? given[static_cast<std::size_t>(pass)] : State();
  if (state.size() > states_.size()) fail("got ", state.size(), " initial states for a cell with ", states_.size());
  for (std::size_t i = 0; i < states_.size(); ++i) {
    const Shape shape = for_each_row(like.train().shape(-2), states_[i].shape);
    const std::string own = "initial_" + states_[i].name;
    if (i < state.size()) {
      state[i] = state[i].apply([&](const Expr& side) { return require_shape(side, shape, own); });
    } else if (settings_.learns_initial_state) {
      state.emplace_back(broadcast_to(parameter(own, states_[i].shape, init::constant(0)), shape));
    } else {
      state.emplace_back(like.graph().zeros(like.dtype(), shape));
    }
  }
  return state;
}

NeuralVariable RecurrentLayer::recurrent_mask(const State& state) const {
  if (settings_.recurrent_dropout == 0) return {};
  const NeuralVariable& output = state[0];
  return dropout(NeuralVariable(output.graph().full(output.dtype(), output.train().shape(), 1)),
                 settings_.recurrent_dropout);
}

/// The cell's `step`, checked, with recurrent dropout and zoneout applied to what it traced.
RecurrentLayer::Stepped RecurrentLayer::regularised_step(const NeuralVariable& x, const State& state,
                                                         const NeuralVariable& mask) {
  if (settings_.zoneout.size() != 1 && settings_.zoneout.size() != states_.size()) {
    options().fail("zoneout", message("give one rate, or one for each of the cell's ", states_.size(), " states"));
  }
  State seen = state;
  // A node of its own, so that the mask spares any product by which a decoder made `x` from the state.
  if (mask.defined()) seen[0] = identity(state[0]);
  const std::size_t earlier_variables = GraphState::of(x.graph()).variables.size();
  State next = step(x, seen);

  NeuralVariable output;
  if (!output_is_state_) {
    if (next.size() != states_.size() + 1) {
      fail("the step returned ", next.size(), " values; it must return the output, and then the ", states_.size(),
           " that declare_states names");
    }
    output = next.front();
    next.erase(next.begin());
    if (!output.defined()) fail("the step's output is undefined");
    if (output.rank() != 2) fail("the step's output must be [batch, width], not ", output.train(), "; use join_heads");
  } else if (next.size() != states_.size()) {
    fail("the step returned ", next.size(), " states, but the cell has ", states_.size(),
         "; declare each after the first with add_state");
  }
  std::vector<Expr> train;
  for (std::size_t i = 0; i < next.size(); ++i) {
    const std::string what = "the step's new state " + in_quotes(states_[i].name);
    if (!next[i].defined()) fail(what, " is undefined");
    next[i] = lift([&](const Expr& side) { return require_shape(side, state[i].train().shape(), what); }, next[i]);
    train.push_back(next[i].train());
  }
  if (const Initializer chosen = initializers().recurrent_weights; chosen && !names_recurrent_weights_)
    initialize_recurrent_weights(train, seen, earlier_variables, chosen, size());
  if (mask.defined()) {
    train = with_masked_products(train, seen[0].train(), mask.train());
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = NeuralVariable(train[i], next[i].test());
  }
  next = zone_out(state, std::move(next), settings_.zoneout);
  return {output_is_state_ ? next[0] : output, next};
}

RecurrentLayer::Pass RecurrentLayer::run_pass(const NeuralVariable& x, const std::vector<State>& given, int pass) {
  const std::string suffix = enter_pass(pass);
  State initial = first_state(x, given, pass);

  std::vector<Carried> kept;
  if (carries_state() && causal()) {
    // Carried state reads as zeros at first, so any other start needs a flag for whether the rows have begun.
    NeuralVariable begun;
    if (settings_.learns_initial_state || !given.empty()) {
      const Carried begun_flag = carried("begun", {x.train().shape(1), 1});
      begun = begun_flag.value() > 0;
      begun_flag.hand_on(NeuralVariable(x.graph().full(x.dtype(), {x.train().shape(1), 1}, 1)));
    }
    for (std::size_t i = 0; i < initial.size(); ++i) {
      const NeuralVariable value = kept.emplace_back(carried(states_[i].name, initial[i].train().shape())).value();
      initial[i] = begun.defined() ? select(begun, value, initial[i]) : value;
    }
  }

  const NeuralVariable mask = recurrent_mask(initial);
  const bool collects_all = settings_.output == "states" && pass / directions() == settings_.layers - 1;
  const auto body = [&](const State& state, const State& elements) {
    const auto [output, next] = regularised_step(elements.empty() ? x : elements[0], state, mask);
    State collected{output};
    for (std::size_t i = output_is_state_ ? 1 : 0; collects_all && i < next.size(); ++i)
      collected.push_back(flat_rows(next[i]));
    return Emit{next, collected};
  };
  ScanOptions loop{.name = name() + suffix, .reverse = settings_.reverse || pass % directions() == 1};
  if (x.rank() == 2) loop.steps = settings_.steps;
  const auto [last, sequences] = scan(body, initial, x.rank() == 2 ? State() : State{x}, loop);

  for (std::size_t i = 0; i < kept.size(); ++i) kept[i].hand_on(last[i]);
  return {last, output_is_state_ ? last[0] : sequences[0][loop.reverse ? 0 : -1], sequences};
}

RecurrentLayer::Result RecurrentLayer::run(const NeuralVariable& x, const std::vector<State>& initial) {
  const Call call(*this, {x});
  if (settings_.steps && x.rank() != 2) fail("with \"steps\", the input is a vector [batch, width], not ", x.train());
  if (!settings_.steps && x.rank() == 2) {
    fail("a recurrent layer needs a sequence, not ", x.train(),
         "; let the layer before it give one, or set \"steps\" to repeat this vector");
  }
  if (!settings_.steps) require_sequence(x, "a recurrent layer");

  Result result{.sequence = x};
  for (int layer = 0; layer < settings_.layers; ++layer) {
    const NeuralVariable input = dropout(result.sequence, layer == 0 ? settings_.input_dropout : settings_.dropout);
    const Pass forward = run_pass(input, initial, layer * directions());
    result.finals.push_back(forward.last);
    result.states = forward.sequences;
    result.last = forward.last_output;
    if (settings_.bidirectional) {
      const Pass backward = run_pass(input, initial, layer * directions() + 1);
      result.finals.push_back(backward.last);
      result.last = concat(result.last, backward.last_output);
      for (std::size_t i = 0; i < result.states.size(); ++i) {
        result.states[i] = concat(result.states[i], backward.sequences[i]);
      }
    }
    result.sequence = result.states[0];
  }
  if (settings_.output != "states") result.states.clear();
  return result;
}

NeuralVariable RecurrentLayer::combine(const std::vector<NeuralVariable>& inputs) {
  const int passes = settings_.layers * directions();
  if (inputs.size() > states_.size() + 1) {
    fail("inputs after the first are initial states, and this cell has only ", states_.size());
  }
  std::vector<State> initial(inputs.size() > 1 ? static_cast<std::size_t>(passes) : 0);
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const NeuralVariable& given = inputs[i];
    const Sizes& shape = states_[i - 1].shape;
    const std::int64_t width = units_of(shape);
    if (given.rank() != 2 || (given.dim() != width && given.dim() != width * passes)) {
      fail("input ", i + 1, " is the initial state ", in_quotes(states_[i - 1].name), ", so it must be [batch, ", width,
           "]", passes > 1 ? message(" or [batch, ", width * passes, "]") : "", ", not ", given.train(),
           "; to read several sequences, concatenate them first");
    }
    const State parts = given.dim() == width ? State(initial.size(), given) : split(given, passes);
    for (std::size_t pass = 0; pass < initial.size(); ++pass)
      initial[pass].push_back(reshape(parts[pass], for_each_row(given.train().shape(0), shape)));
  }
  const Result result = run(inputs[0], initial);
  if (settings_.output == "states") return side_by_side(result.states);
  return settings_.output == "last" ? result.last : result.sequence;
}

RecurrentLayer::Position RecurrentLayer::start(const NeuralVariable& like, const std::vector<State>& initial) {
  const Call call(*this, {like});
  if (settings_.bidirectional || settings_.reverse) fail("a layer that runs in reverse cannot go one step at a time");
  Position position;
  for (int layer = 0; layer < settings_.layers; ++layer) {
    enter_pass(layer);
    const State state = first_state(like, initial, layer);
    position.insert(position.end(), state.begin(), state.end());
    if (const NeuralVariable mask = recurrent_mask(state); mask.defined()) position.push_back(mask);
  }
  return position;
}

RecurrentLayer::Advanced RecurrentLayer::advance(const NeuralVariable& x, const Position& position) {
  const Call call(*this, {x});
  const bool masked = settings_.recurrent_dropout > 0;
  const std::ptrdiff_t per_layer = std::ssize(states_) + (masked ? 1 : 0);
  if (x.rank() != 2) fail("advance takes one step [batch, width], not ", x.train());
  if (std::ssize(position) != per_layer * settings_.layers || settings_.bidirectional) {
    fail("advance needs the position that this layer's start or advance gave");
  }
  Advanced result{x, position};
  for (int layer = 0; layer < settings_.layers; ++layer) {
    enter_pass(layer);
    const auto first = result.position.begin() + layer * per_layer;
    const auto end = first + std::ssize(states_);
    const NeuralVariable input = dropout(result.output, layer == 0 ? settings_.input_dropout : settings_.dropout);
    const Stepped stepped = regularised_step(input, State(first, end), masked ? *end : NeuralVariable());
    std::ranges::copy(stepped.state, first);
    result.output = stepped.output;
  }
  return result;
}

}  // namespace gyre
