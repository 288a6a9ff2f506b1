// What every recurrent layer does around its cell's `step`: initial and carried state, dropout and zoneout, stacking
// and directions. A pass is one layer of the stack in one direction, and is one `scan` over the steps (`run_pass`).

#include "gyre/layers/recurrent.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <span>

#include "core/graph/dim_terms.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/neural/layer_values.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/layers/dropout.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"
#include "layers/recurrent/recurrent_dropout.hpp"
#include "layers/recurrent/recurrent_states.hpp"
#include "layers/recurrent/recurrent_weights.hpp"

namespace gyre {
namespace {

using State = RecurrentLayer::State;

constexpr int max_layers = 256;
constexpr std::int64_t max_state_units = 1 << 16;

/// Along the width, or the channels of images.
NeuralVariable side_by_side(const std::vector<NeuralVariable>& parts, int axis) {
  return parts.size() == 1 ? parts[0] : concat(parts, axis);
}

/// The shape of each input's axes after the steps, if it has any, and the batch.
std::vector<Sizes> example_shapes(const State& inputs, bool may_have_steps) {
  std::vector<Sizes> shapes;
  for (const NeuralVariable& x : inputs) {
    Sizes& shape = shapes.emplace_back();
    for (int axis = may_have_steps && has_steps(x) ? 2 : 1; axis < x.rank(); ++axis) {
      if (!x.train().shape(axis).is_constant())
        fail("a recurrent layer needs inputs of a fixed width, not ", x.train());
      shape.push_back(x.train().shape(axis).value());
    }
    if (shape.empty()) fail("a recurrent layer needs inputs with a width, not ", x.train());
  }
  return shapes;
}

const Dim& batch_of(const NeuralVariable& x) { return x.train().shape(has_steps(x) ? 1 : 0); }

State joined(const NeuralVariable& first, const State& rest) {
  State all{first};
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

NeuralVariable flat_rows(const NeuralVariable& x) {
  const Shape& shape = x.train().shape();
  return in_shape(x, {shape[0], element_count({shape.begin() + 1, shape.end()})});
}

/// A state as more units of a vector output, or more channels of an image.
NeuralVariable beside_output(const NeuralVariable& state, const NeuralVariable& output) {
  if (output.rank() == 2) return flat_rows(state);
  Shape shape = output.train().shape();
  if (state.rank() == output.rank()) shape[1] = state.train().shape(1);
  if (state.train().shape() != shape) {
    fail(R"("output": "states" cannot put the state )", state.train(), " beside the output ", output.train());
  }
  return state;
}

/// Each row's last real step, or zeros if it has none. As a loop's carry, it also runs on in a stream.
NeuralVariable last_step(const NeuralVariable& sequence, const ScanOptions& loop) {
  const Shape& shape = sequence.train().shape();
  const NeuralVariable none(sequence.graph().zeros(sequence.dtype(), {shape.begin() + 1, shape.end()}));
  const auto keep = [](const NeuralVariable& /*earlier*/, const NeuralVariable& step) { return Emit{step, State()}; };
  return scan(keep, none, sequence, {.name = loop.name + " last", .reverse = loop.reverse}).carry;
}

/// In training, each unit keeps its old value with probability `rate`. States of one shape share their draws, so that
/// states which only make sense together stay together.
State zone_out(const State& before, State after, std::size_t count, const std::vector<double>& rates) {
  std::map<std::string, Expr> draws;
  for (std::size_t i = 0; i < count; ++i) {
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

Expr RecurrentLayer::recurrent_weight(const std::string& name, std::int64_t gates, std::int64_t inputs) {
  names_recurrent_weights_ = true;
  const Sizes shape{gates * size(), inputs};
  const Initializer chosen = initializers().recurrent_weights;
  return chosen ? parameter(name, shape, gate_by_gate(chosen, gates)) : weight(name, shape);
}

std::string RecurrentLayer::enter_pass(int pass, const std::vector<Sizes>& inputs) {
  const bool numbered = always_numbered_ || settings_.layers * directions() > 1;
  std::string suffix = numbered ? message("_l", pass / directions(), pass % directions() == 1 ? "_reverse" : "") : "";
  set_scope(suffix);
  adapt_to(inputs);
  return suffix;
}

NeuralVariable RecurrentLayer::recurrent_mask(const State& state) const {
  if (settings_.recurrent_dropout == 0) return {};
  const NeuralVariable& output = state[0];
  return dropout(NeuralVariable(output.graph().full(output.dtype(), output.train().shape(), 1)),
                 settings_.recurrent_dropout);
}

/// The cell's `step`, checked, with recurrent dropout and zoneout applied to what it traced.
RecurrentLayer::Stepped RecurrentLayer::regularised_step(const State& inputs, const State& state,
                                                         const NeuralVariable& mask) {
  if (settings_.zoneout.size() != 1 && settings_.zoneout.size() != states_.size()) {
    options().fail("zoneout", message("give one rate, or one for each of the cell's ", states_.size(), " states"));
  }
  const NeuralVariable& x = inputs[0];
  const std::vector<DeclaredState> states = all_states();
  State seen = state;
  // A node of its own, so that the mask spares any product by which a decoder made `x` from the state.
  if (mask.defined()) seen[0] = identity(state[0]);
  const std::size_t earlier_variables = GraphState::of(x.graph()).variables.size();
  std::vector<LayerValues::Penalty>& penalties = LayerValues::of(x.graph()).penalties;
  const std::size_t earlier_penalties = penalties.size();
  arguments_.assign(inputs.begin() + 1, inputs.end());
  State next = step(x, seen);
  arguments_.clear();

  NeuralVariable output;
  if (!output_is_state_) {
    if (next.size() != states.size() + 1) {
      fail("the step returned ", next.size(), " values; it must return the output, and then the ", states.size(),
           " that declare_states names");
    }
    output = next.front();
    next.erase(next.begin());
    if (!output.defined()) fail("the step's output is undefined");
    if (output.rank() != 2 && output.rank() != x.rank())
      fail("the step's output must be [batch, width], not ", output.train(), "; use join_heads");
  } else if (next.size() != states.size()) {
    fail("the step returned ", next.size(), " states, but the cell has ", states.size(),
         "; declare each after the first with add_state");
  }
  std::vector<Expr> train;
  for (std::size_t i = 0; i < next.size(); ++i) {
    const std::string what = "the step's new state " + in_quotes(states[i].name);
    if (!next[i].defined()) fail(what, " is undefined");
    next[i] = lift([&](const Expr& side) { return require_shape(side, state[i].train().shape(), what); }, next[i]);
    train.push_back(next[i].train());
  }
  if (const Initializer chosen = initializers().recurrent_weights; chosen && !names_recurrent_weights_)
    initialize_recurrent_weights(train, seen, earlier_variables, chosen, size());
  if (mask.defined()) {
    // Penalties are on the values that training really computes.
    const std::span added = std::span(penalties).subspan(earlier_penalties);
    for (const LayerValues::Penalty& penalty : added) train.push_back(penalty.value.train());
    train = with_masked_products(train, seen[0].train(), mask.train());
    for (std::size_t i = 0; i < added.size(); ++i)
      added[i].value = NeuralVariable(train[next.size() + i], added[i].value.test(), added[i].value.lengths());
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = NeuralVariable(train[i], next[i].test());
  }
  next = zone_out(state, std::move(next), states_.size(), settings_.zoneout);
  return {output_is_state_ ? next[0] : output, next};
}

RecurrentLayer::Pass RecurrentLayer::run_pass(const State& inputs, const GivenStates& given, int pass) {
  const std::string suffix = enter_pass(pass, example_shapes(inputs, true));
  Graph& graph = inputs[0].graph();
  const Dim& batch = batch_of(inputs[0]);
  const State chosen = given(pass);
  State initial = first_state(batch, graph, chosen);

  std::vector<Carried> kept;
  if (carries_state() && causal()) {
    // Carried state reads as zeros at first, so any other start needs a flag for whether the rows have begun.
    NeuralVariable begun;
    if (settings_.learns_initial_state || !chosen.empty()) {
      const Carried begun_flag = carried("begun", {batch, 1});
      begun = begun_flag.value() > 0;
      begun_flag.hand_on(NeuralVariable(graph.full(dtype(), {batch, 1}, 1)));
    }
    const std::vector<DeclaredState> states = all_states();
    for (std::size_t i = 0; i < initial.size(); ++i) {
      // Like all carried state, it is kept as [batch, width].
      const NeuralVariable first = flat_rows(initial[i]);
      const NeuralVariable value = kept.emplace_back(carried(states[i].name, first.train().shape())).value();
      initial[i] = in_shape(begun.defined() ? select(begun, value, first) : value, initial[i].train().shape());
    }
  }

  State sequences;
  std::ranges::copy_if(inputs, std::back_inserter(sequences), has_steps);
  const NeuralVariable mask = recurrent_mask(initial);
  const bool collects_all = settings_.output == "states" && pass / directions() == settings_.layers - 1;
  const auto body = [&](const State& state, const State& elements) {
    State at_step = inputs;
    auto element = elements.begin();
    for (NeuralVariable& input : at_step) {
      if (has_steps(input)) input = *element++;
    }
    const auto [output, next] = regularised_step(at_step, state, mask);
    State collected{output};
    for (std::size_t i = output_is_state_ ? 1 : 0; collects_all && i < states_.size(); ++i)
      collected.push_back(beside_output(next[i], output));
    return Emit{next, collected};
  };
  ScanOptions loop{.name = name() + suffix, .reverse = settings_.reverse || pass % directions() == 1};
  if (sequences.empty()) loop.steps = settings_.steps;
  const auto [last, outputs] = scan(body, initial, sequences, loop);

  for (std::size_t i = 0; i < kept.size(); ++i) kept[i].hand_on(flat_rows(last[i]));
  return {last, output_is_state_ ? last[0] : last_step(outputs[0], loop), outputs};
}

RecurrentLayer::Result RecurrentLayer::run_passes(State inputs, const GivenStates& given) {
  const auto sequence = std::ranges::find_if(inputs, has_steps);
  if (settings_.steps && sequence != inputs.end())
    fail("with \"steps\", the input is a vector [batch, width], not ", sequence->train());
  if (!settings_.steps && sequence == inputs.end()) {
    fail("a recurrent layer needs a sequence, not ", inputs[0].train(),
         "; let the layer before it give one, or set \"steps\" to repeat this vector");
  }
  const Dim batch = batch_of(settings_.steps ? inputs[0] : *sequence);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (has_steps(inputs[i])) continue;
    Shape shape = inputs[i].train().shape();
    shape.at(0) = batch;
    inputs[i] = lift([&](const Expr& side) { return require_shape(side, shape, message("input ", i + 1)); }, inputs[i]);
  }

  Result result;
  for (int layer = 0; layer < settings_.layers; ++layer) {
    inputs[0] = layer == 0 ? dropout(inputs[0], settings_.input_dropout) : dropout(result.sequence, settings_.dropout);
    const Pass forward = run_pass(inputs, given, layer * directions());
    result.finals.push_back(forward.last);
    result.states = forward.sequences;
    result.last = forward.last_output;
    if (settings_.bidirectional) {
      const Pass backward = run_pass(inputs, given, layer * directions() + 1);
      result.finals.push_back(backward.last);
      result.last = side_by_side({result.last, backward.last_output}, 1);
      for (std::size_t i = 0; i < result.states.size(); ++i)
        result.states[i] = side_by_side({result.states[i], backward.sequences[i]}, 2);
    }
    result.sequence = result.states[0];
  }
  if (settings_.output != "states") result.states.clear();
  return result;
}

RecurrentLayer::Result RecurrentLayer::run(const NeuralVariable& x, const std::vector<State>& initial,
                                           const State& arguments) {
  const State inputs = joined(x, arguments);
  const Call call(*this, inputs);
  check_arguments(arguments.size());
  return run_passes(inputs, by_pass(initial));
}

NeuralVariable RecurrentLayer::combine(const std::vector<NeuralVariable>& inputs) {
  check_arguments(std::min(inputs.size() - 1, argument_names_.size()));
  const auto first_given = inputs.begin() + 1 + std::ssize(argument_names_);
  const State given(first_given, inputs.end());
  const Result result =
      run_passes(State(inputs.begin(), first_given), [&](int pass) { return share_of_pass(given, pass); });
  if (settings_.output == "states") return side_by_side(result.states, 2);
  return settings_.output == "last" ? result.last : result.sequence;
}

RecurrentLayer::Position RecurrentLayer::start(const NeuralVariable& like, const std::vector<State>& initial,
                                               const State& arguments) {
  const Call call(*this, {like});
  if (settings_.bidirectional || settings_.reverse) fail("a layer that runs in reverse cannot go one step at a time");
  // An image has a fixed height, so this is `[..., batch, width]` with further axes in front.
  const bool is_nested = like.rank() > 3 && !like.train().shape(-2).is_constant();
  const NeuralVariable x =
      is_nested ? NeuralVariable(like.graph().zeros(dtype(), {like.train().shape(-2), like.dim()})) : like;
  State inputs = joined(x, arguments);
  // Only a cell whose states follow its arguments' shapes needs them here.
  if (arguments.empty()) inputs.resize(argument_names_.size() + 1, x);
  check_arguments(inputs.size() - 1);
  std::vector<Sizes> shapes = example_shapes(inputs, true);
  const GivenStates given = by_pass(initial);
  Position position;
  for (int layer = 0; layer < settings_.layers; ++layer) {
    enter_pass(layer, shapes);
    State state = first_state(batch_of(x), x.graph(), given(layer));
    if (const NeuralVariable mask = recurrent_mask(state); mask.defined()) state.push_back(mask);
    std::ranges::transform(state, std::back_inserter(position), flat_rows);
    // An output that is no state has no known shape yet. `advance` refuses the position if this guess matters.
    shapes[0] = output_is_state_ ? states_[0].shape : Sizes{size()};
  }
  return position;
}

RecurrentLayer::Advanced RecurrentLayer::advance(const NeuralVariable& x, const Position& position,
                                                 const State& arguments) {
  State inputs = joined(x, arguments);
  const Call call(*this, inputs);
  check_arguments(arguments.size());
  if (x.rank() < 2 || has_steps(x)) fail("advance takes one step [batch, width], not ", x.train());
  const auto require_position = [](bool fits) {
    if (!fits) fail("advance needs the position that this layer's start or advance gave, for inputs of these shapes");
  };
  require_position(!settings_.bidirectional);

  Advanced result{x, position};
  auto place = result.position.begin();
  for (int layer = 0; layer < settings_.layers; ++layer) {
    inputs[0] = dropout(result.output, layer == 0 ? settings_.input_dropout : settings_.dropout);
    enter_pass(layer, example_shapes(inputs, false));
    const auto first = place;
    const auto take = [&](const Sizes& shape) {
      require_position(place != result.position.end() && place->rank() == 2 && place->dim() == units_of(shape));
      const NeuralVariable& flat = *place++;
      return in_shape(flat, for_each_row(flat.train().shape(0), shape));
    };
    State state;
    for (const DeclaredState& declared : all_states()) state.push_back(take(declared.shape));
    const NeuralVariable mask = settings_.recurrent_dropout > 0 ? take(states_[0].shape) : NeuralVariable();
    const Stepped stepped = regularised_step(inputs, state, mask);
    std::ranges::transform(stepped.state, first, flat_rows);
    result.output = stepped.output;
  }
  require_position(place == result.position.end());
  return result;
}

}  // namespace gyre
