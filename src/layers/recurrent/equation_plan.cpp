#include "layers/recurrent/equation_plan.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/graph/evaluate.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/neural/seed.hpp"
#include "layers/common.hpp"
#include "layers/recurrent/equation_shapes.hpp"

namespace gyre {
namespace {

using Operation = CellProgram::Operation;

constexpr double max_computed_elements = 1 << 26;

void check_elements(const ValueShape& shape) {
  if (shape.elements() > max_units)
    fail("this would be ", to_string(shape), ", over 2^24 elements for one example; use smaller sizes");
}

Tensor evaluated(const NeuralVariable& value) { return evaluate({&value.train(), 1}, {})[0]; }

}  // namespace

CellPlan::CellPlan(const CellProgram& program, Sizes input_widths, bool only_states)
    : program_(program), input_widths_(std::move(input_widths)), values_(program.operations.size()) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (only_states && (program.states.empty() || i > program.states.back().operation)) return;
    // An initializer waits for the shape of its parameter.
    if (!program.operations[i].within_start) add(i, {});
  }
  if (!only_states) check_results();
}

void CellPlan::at(std::size_t operation, const std::function<void()>& action) const {
  const Operation& place = program_.operations[operation];
  try {
    action();
  } catch (const InputError&) {
    throw;
  } catch (const EquationError& error) {
    program_.refuse(place.source, error.column(), error.what());
  } catch (const Error& error) {
    program_.refuse(place.source, place.column, error.what());
  }
}

void CellPlan::add(std::size_t operation, const ValueShape& parameter) {
  const Operation& own = program_.operations[operation];
  switch (own.kind) {
    case Operation::Kind::number:
      values_[operation].known = own.number;
      break;
    case Operation::Kind::input_size:
      values_[operation].known = static_cast<double>(input_widths_[0]);
      break;
    case Operation::Kind::input:
      values_[operation] = {.shape = {{input_widths_[own.index]}}, .origin = Origin::varying};
      break;
    case Operation::Kind::state:
      values_[operation] = {.shape = state_shape(program_.states[own.index]), .origin = Origin::varying};
      break;
    case Operation::Kind::call:
      at(operation, [&] { add_call(operation, parameter); });
  }
}

ValueShape CellPlan::state_shape(const CellProgram::DeclaredState& state) const {
  ValueShape shape{.heads = state.per_head ? program_.heads : 0};
  for (const CellProgram::Use& size : state.sizes) {
    try {
      shape.sizes.push_back(used(size).whole_number(1, max_units));
      check_elements(shape);
    } catch (const Error& error) {
      program_.refuse(size.source, size.column, error.what());
    }
  }
  return shape;
}

CellValue CellPlan::used(const CellProgram::Use& use) const {
  CellValue value = values_[use.operation];
  value.column = use.column;
  return value;
}

CellCall CellPlan::call_of(std::size_t operation) const {
  const Operation& own = program_.operations[operation];
  CellCall call{.function = own.function->name,
                .size = program_.size,
                .heads = program_.heads,
                .result = values_[operation].shape};
  for (const CellProgram::Use& argument : own.arguments) call.arguments.push_back(used(argument));
  for (const auto& [name, argument] : own.keywords) call.keywords[name] = used(argument);
  return call;
}

void CellPlan::add_call(std::size_t operation, const ValueShape& parameter) {
  const Operation& own = program_.operations[operation];
  CellCall call = call_of(operation);
  call.parameter = parameter;
  CellValue& value = values_[operation];
  value.shape = own.function->shape(call);
  check_elements(value.shape);
  value.origin = own.function->origin;
  for (const CellValue& argument : call.arguments) value.origin = std::max(value.origin, argument.origin);

  if (value.origin == Origin::fixed || own.within_start) computed_elements_ += value.shape.elements();
  if (computed_elements_ > max_computed_elements)
    fail("the cell's fixed values and initializers are past the limit of 2^26 elements; use smaller sizes");
  // Any number may be needed as a size.
  if (value.shape.is_number()) compute_call(operation, 0);
  if (call.function == "previous") add_history(call, operation);
  for (const auto& [keyword, start] : own.starts) add_start(operation, keyword);
}

void CellPlan::add_history(const CellCall& call, std::size_t operation) {
  History& history = histories_[program_.operations[operation].arguments[0].operation];
  const std::int64_t steps = std::max(history.steps, shape_rule::steps_back(call));
  history_steps_ += steps - history.steps;
  history = {values_[operation].shape, steps};
  if (history_steps_ > shape_rule::max_history_steps) {
    fail("a cell may keep at most ", shape_rule::max_history_steps,
         " earlier values for previous; for a long convolution, put a causal conv1d before it");
  }
}

ValueShape CellPlan::parameter_shape(std::size_t operation, const std::string& keyword) const {
  const EquationFunction& function = *program_.operations[operation].function;
  const ValueShape& result = values_[operation].shape;
  if (function.name == "matrix") return result;
  if (function.name == "batch_norm") return {{static_cast<std::int64_t>(result.elements())}};
  if (function.shape != shape_rule::dense || keyword == "bias_init") return {{result.width()}};
  return {{result.width(), shape_rule::concat(call_of(operation)).width()}};
}

void CellPlan::add_start(std::size_t operation, const std::string& keyword) {
  const CellProgram::Start& start = program_.operations[operation].starts.at(keyword);
  const ValueShape wanted = parameter_shape(operation, keyword);
  for (std::size_t i = start.first; i < start.end; ++i) add(i, wanted);

  const CellValue given = used(start.value);
  if (given.origin == Origin::varying) {
    throw EquationError(given.column,
                        "a parameter cannot start from an input or a state; use numbers, uniform, normal, "
                        "range, or another vector or matrix");
  }
  bool fits = given.shape.heads == 0 && given.shape.sizes.size() <= wanted.sizes.size();
  if (given.shape.is_vector() && wanted.is_matrix()) fits = fits && given.shape.width() == 1;
  for (std::size_t axis = 0; fits && axis < given.shape.sizes.size(); ++axis)
    fits = given.shape.sizes[axis] == 1 || given.shape.sizes[axis] == wanted.sizes[axis];
  if (fits) return;
  throw EquationError(given.column, message("the parameter is ", to_string(wanted), ", but ", keyword, "= gives ",
                                            to_string(given.shape), "; give that shape, a number",
                                            wanted.is_matrix() ? ", row(v) or column(v)" : " or a draw"));
}

void CellPlan::check_results() const {
  for (const CellProgram::DeclaredState& state : program_.states) {
    const ValueShape& wanted = values_[state.operation].shape;
    const ValueShape& given = values_[state.next.operation].shape;
    if (given.is_number() || given == wanted) continue;
    program_.refuse(state.next.source, state.next.column,
                    message("the state ", in_quotes(state.name), " is ", to_string(wanted), ", but this value is ",
                            to_string(given), "; ", shape_rule::how_to_fit(given, wanted)));
  }
  for (const CellProgram::Use& penalty : program_.penalties) {
    if (values_[penalty.operation].origin == Origin::fixed)
      program_.refuse(penalty.source, penalty.column, "this penalty is a constant; multiply it by a value of the cell");
  }
  if (!program_.output) return;
  const ValueShape& output = values_[program_.output->operation].shape;
  if (!output.is_matrix() && output.heads == 0) return;
  program_.refuse(program_.output->source, program_.output->column,
                  message("the output must be one vector, not ", to_string(output), "; ",
                          shape_rule::how_to_fit(output, {{program_.size}})));
}

void CellPlan::compute_call(std::size_t operation, std::uint64_t seed) {
  Graph graph;
  CellCall call = call_of(operation);
  call.graph = &graph;
  call.seed = seed;
  for (CellValue& argument : call.arguments) argument.tensor = NeuralVariable(graph.constant(argument.known.value()));
  values_[operation].known = evaluated(program_.operations[operation].function->apply(call));
}

Tensor CellPlan::compute(std::size_t operation, const ParameterValue& parameter, std::uint64_t seed) {
  // Without recursion, as a chain of operations may be thousands long.
  std::set<std::size_t> needed;
  for (std::vector<std::size_t> open{operation}; !open.empty();) {
    const std::size_t next = open.back();
    open.pop_back();
    if (values_[next].known || !needed.insert(next).second) continue;
    for (const CellProgram::Use& argument : program_.operations[next].arguments) open.push_back(argument.operation);
  }
  int draws = 0;
  for (const std::size_t next : needed) {
    const EquationFunction& function = *program_.operations[next].function;
    if (function.origin == Origin::drawn) ++draws;
    if (function.named) values_[next].known = parameter(next).cast(float64);
    if (!function.named) at(next, [&] { compute_call(next, seed_for(seed, message(draws))); });
  }
  Tensor result = values_[operation].known.value();
  for (const std::size_t next : needed) {
    if (values_[next].origin == Origin::drawn) values_[next].known.reset();
  }
  return result;
}

Tensor CellPlan::start_value(std::size_t operation, const std::string& keyword, const ParameterValue& parameter,
                             std::uint64_t seed) {
  const CellProgram::Use& given = program_.operations[operation].starts.at(keyword).value;
  const Tensor elements = compute(given.operation, parameter, seed);
  if (!std::ranges::all_of(elements.values<double>(), [](double x) { return std::isfinite(static_cast<float>(x)); }))
    program_.refuse(given.source, given.column,
                    "this gives values that are not finite; check what log and / are given");
  const Sizes sizes = parameter_shape(operation, keyword).sizes;
  Graph graph;
  return evaluated(NeuralVariable(broadcast_to(graph.constant(elements), {sizes.begin(), sizes.end()})));
}

void CellPlan::forget_learned_values() {
  for (CellValue& value : values_) {
    if (value.origin == Origin::learned) value.known.reset();
  }
}

}  // namespace gyre
