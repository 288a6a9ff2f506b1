// What a cell declares, its states and its arguments, and what the states start from.

#include "layers/recurrent/recurrent_states.hpp"

#include <algorithm>

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/layers/initializers.hpp"
#include "gyre/layers/recurrent.hpp"

namespace gyre {
namespace {

using State = RecurrentLayer::State;

constexpr std::size_t max_state_axes = 4;

}  // namespace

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
  for (const DeclaredState& state : states) set_state_shape(add_state(state.name), state.shape);
}

void RecurrentLayer::check_shape(const DeclaredState& state) const {
  double units = 1;
  for (const std::int64_t size : state.shape) units *= static_cast<double>(std::max<std::int64_t>(size, 0));
  if (state.shape.empty() || state.shape.size() > max_state_axes || units < 1 || units > max_units) {
    fail("the state ", in_quotes(state.name), " has the shape ", state.shape, "; it needs 1 to ", max_state_axes,
         " axes, and 1 to ", max_units, " elements");
  }
}

void RecurrentLayer::set_state_shape(std::size_t state, const Sizes& shape) {
  if (state >= states_.size()) fail("set_state_shape: the cell has no state number ", state, "; use add_state");
  check_shape({states_[state].name, shape});
  states_[state].shape = shape;
}

void RecurrentLayer::declare_history(const std::vector<DeclaredState>& history) {
  for (const DeclaredState& state : history) check_shape(state);
  history_ = history;
}

std::vector<RecurrentLayer::DeclaredState> RecurrentLayer::all_states() const {
  std::vector<DeclaredState> all = states_;
  all.insert(all.end(), history_.begin(), history_.end());
  return all;
}

std::size_t RecurrentLayer::add_argument(const std::string& name) {
  argument_names_.push_back(name);
  return argument_names_.size() - 1;
}

const NeuralVariable& RecurrentLayer::argument(std::size_t number) const {
  if (number >= arguments_.size()) fail("argument works in step, with a number that add_argument gave");
  return arguments_[number];
}

void RecurrentLayer::check_arguments(std::size_t count) const {
  if (count < argument_names_.size()) {
    fail("this cell needs ", in_quotes(argument_names_[count]), " as its input ", count + 2, "; list ",
         argument_names_.size() + 1, " layers or inputs of the data in the layer's \"inputs\"");
  }
  if (count > argument_names_.size()) fail("got ", count, " arguments for a cell with ", argument_names_.size());
}

void RecurrentLayer::adapt_to(const std::vector<Sizes>& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].size() == 1) continue;
    fail("this cell needs a sequence [steps, batch, width], but each step of its input ", i + 1, " is ", inputs[i],
         "; put a flatten layer before it");
  }
}

RecurrentLayer::GivenStates RecurrentLayer::by_pass(const std::vector<State>& initial) const {
  if (std::ssize(initial) > settings_.layers * directions()) {
    fail("there are initial states for ", initial.size(), " layers and directions, not ",
         settings_.layers * directions());
  }
  return
      [&initial](int pass) { return pass < std::ssize(initial) ? initial[static_cast<std::size_t>(pass)] : State(); };
}

/// What one pass starts from, of the layer's inputs that are initial states.
State RecurrentLayer::share_of_pass(const State& given, int pass) const {
  if (given.size() > states_.size()) {
    fail("inputs after the first", argument_names_.empty() ? "" : message(" ", argument_names_.size() + 1),
         " are initial states, and this cell has only ", states_.size());
  }
  const int passes = settings_.layers * directions();
  State share;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Sizes& shape = states_[i].shape;
    const std::int64_t width = units_of(shape);
    const Shape own = for_each_row(given[i].train().shape(0), shape);
    if (!has_steps(given[i]) && given[i].train().shape() == own) {
      share.push_back(given[i]);
      continue;
    }
    if (given[i].rank() != 2 || (given[i].dim() != width && given[i].dim() != width * passes)) {
      fail("input ", argument_names_.size() + i + 2, " is the initial state ", in_quotes(states_[i].name),
           ", so it must be [batch, ", width, "]", passes > 1 ? message(" or [batch, ", width * passes, "]") : "",
           ", not ", given[i].train(), "; to read several sequences, concatenate them first");
    }
    const bool is_shared = given[i].dim() == width;
    share.push_back(in_shape(is_shared ? given[i] : slice(given[i], 1, pass * width, (pass + 1) * width), own));
  }
  return share;
}

State RecurrentLayer::first_state(const Dim& batch, Graph& graph, State given) {
  const std::vector<DeclaredState> states = all_states();
  if (given.size() > states.size()) fail("got ", given.size(), " initial states for a cell with ", states.size());
  for (std::size_t i = 0; i < states.size(); ++i) {
    const Shape shape = for_each_row(batch, states[i].shape);
    const std::string own = "initial_" + states[i].name;
    if (i < given.size()) {
      given[i] = given[i].apply([&](const Expr& side) { return require_shape(side, shape, own); });
    } else if (settings_.learns_initial_state && i < states_.size()) {
      given.emplace_back(broadcast_to(parameter(own, states[i].shape, init::constant(0)), shape));
    } else {
      given.emplace_back(graph.zeros(dtype(), shape));
    }
  }
  return given;
}

}  // namespace gyre
