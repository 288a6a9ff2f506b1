#include "layers/recurrent/equation_cell.hpp"

#include <algorithm>
#include <span>

#include "core/graph/dry_run.hpp"
#include "core/graph/graph_state.hpp"
#include "core/messages/message.hpp"
#include "core/neural/seed.hpp"
#include "gyre/core/layer_values.hpp"
#include "gyre/layers/dropout.hpp"
#include "gyre/layers/initializers.hpp"
#include "gyre/layers/zoo.hpp"
#include "layers/recurrent/equation_shapes.hpp"
#include "layers/recurrent/recurrent_states.hpp"
#include "layers/recurrent/recurrent_weights.hpp"

namespace gyre {
namespace {

using State = RecurrentLayer::State;
using Operation = CellProgram::Operation;

bool calls_previous(const Operation& operation) {
  return operation.function != nullptr && operation.function->name == "previous";
}

}  // namespace

EquationCell::EquationCell(const Options& options) : RecurrentLayer(options), program_(options, size()) {
  // The shapes follow in `adapt_to`.
  if (program_.output) declare_states({});
  for (std::size_t i = 0; i < program_.states.size(); ++i) {
    if (is_output(i)) set_output_state(program_.states[i].name, size());
    if (!is_output(i)) add_state(program_.states[i].name);
  }
  for (std::size_t i = 1; i < program_.arguments.size(); ++i) add_argument(program_.arguments[i]);
  for (const Operation& operation : program_.operations) {
    if (operation.name.empty() || norms_.contains(operation.name)) continue;
    const std::string& function = operation.function->name;
    if (function == "layer_norm") norms_[operation.name] = &add<LayerNorm>(operation.name);
    if (function == "batch_norm") norms_[operation.name] = &add<BatchNorm>(operation.name);
    if (function == "rms_norm") norms_[operation.name] = &add<zoo::RMSNorm>(operation.name);
  }
}

CellPlan& EquationCell::plan_for(const Sizes& input_widths) {
  if (plan_ && plan_->input_widths() == input_widths) return *plan_;
  return plan_.emplace(program_, input_widths);
}

void EquationCell::adapt_to(const std::vector<Sizes>& inputs) {
  RecurrentLayer::adapt_to(inputs);
  Sizes widths;
  for (const Sizes& input : inputs) widths.push_back(input[0]);

  // `start` may be given any width, so the lines are checked here only if states depend on them.
  const CellPlan declared(program_, widths, /*only_states=*/true);
  for (std::size_t i = 0; i < program_.states.size(); ++i) {
    const Sizes axes = declared.value(program_.states[i].operation).shape.axes();
    set_state_shape(i, is_output(i) ? Sizes{units_of(axes)} : axes);
  }
  if (std::ranges::none_of(program_.operations, calls_previous)) return;
  std::vector<DeclaredState> history;
  for (const auto& [operation, kept] : plan_for(widths).histories()) {
    for (std::int64_t back = 0; back < kept.steps; ++back)
      history.push_back({message("previous_", history.size() + 1), kept.shape.axes()});
  }
  declare_history(history);
}

CellValue EquationCell::value_of(std::size_t operation) {
  CellValue value = plan_->value(operation);
  Graph& graph = x_.graph();
  // A fixed value enters the graph only where one that is not fixed needs it.
  if (!tensors_[operation].defined()) {
    if (DryRun* dry_run = GraphState::of(graph).dry_run; dry_run != nullptr && !value.shape.is_number())
      dry_run->unset_parameter(dtype(), value.shape.axes());  // It takes memory as a parameter does, so counts as one.
    tensors_[operation] = NeuralVariable(graph.constant(plan_->compute(operation).cast(dtype())));
  }
  value.tensor = tensors_[operation];
  return value;
}

NeuralVariable EquationCell::rows_of(std::size_t operation, const ValueShape& shape) {
  return value_of(operation).for_each_row(x_.train().shape(0), shape);
}

Initializer EquationCell::initializer_of(std::size_t operation, const std::string& keyword) {
  if (!program_.operations[operation].starts.contains(keyword)) return {};
  return [this, operation, keyword](const Sizes& /*shape*/, std::uint64_t seed) {
    const auto present = [&](std::size_t other) { return tensors_[other].train().node()->attributes.variable.value(); };
    return plan_->start_value(operation, keyword, present, seed);
  };
}

NeuralVariable EquationCell::dense(std::size_t operation) {
  const Operation& own = program_.operations[operation];
  const ValueShape& result = plan_->value(operation).shape;
  State parts;
  for (const CellProgram::Use& argument : own.arguments)
    parts.push_back(rows_of(argument.operation, {{plan_->value(argument.operation).shape.width()}, result.heads}));
  const NeuralVariable input = parts.size() == 1 ? parts[0] : concat(parts);

  const auto learned = [&](const char* role, const Sizes& sizes, const char* keyword, const Initializer& usual) {
    const Initializer given = initializer_of(operation, keyword);
    const Initializer& chosen = given ? given : usual;
    return parameter(own.name + role, ValueShape{sizes, result.heads}.axes(),
                     result.heads > 0 ? head_by_head(chosen) : chosen);
  };
  const Initializers usual = initializers();
  const NeuralVariable product =
      linear(input, learned(".weight", {result.width(), input.dim()}, "init", usual.weights));
  return own.function->name == "dense" ? product + learned(".bias", {result.width()}, "bias_init", usual.biases)
                                       : product;
}

NeuralVariable EquationCell::norm(std::size_t operation) {
  const Operation& own = program_.operations[operation];
  const ValueShape& shape = plan_->value(operation).shape;
  const NeuralVariable input = rows_of(own.arguments[0].operation, shape);
  Layer& layer = *norms_.at(own.name);
  const std::size_t earlier = own.starts.empty() ? 0 : layer.parameters().size();
  // Each head's units are channels of their own.
  const bool joins = shape.heads > 0 && own.function->name == "batch_norm";
  NeuralVariable output = joins ? split_heads(layer(join_heads(input)), shape.heads) : layer(input);
  if (own.starts.empty() || GraphState::of(x_.graph()).dry_run != nullptr) return output;

  // These layers take no initializers, so what they have just made is set afterwards.
  const std::vector<Parameter> all = layer.parameters();
  for (const Parameter& made : std::span(all).subspan(earlier)) {
    const std::string& name = made.variable.name();
    const std::string role = name.substr(layer.name().size() + 1);
    const char* keyword = role.starts_with("weight") ? "init" : role.starts_with("bias") ? "bias_init" : "";
    if (const Initializer given = initializer_of(operation, keyword))
      made.variable.set(given(made.variable.value().shape(), seed_for(x_.graph().seed(), name)).cast(dtype()));
  }
  return output;
}

NeuralVariable EquationCell::own_parameter(std::size_t operation) {
  const Operation& own = program_.operations[operation];
  const ValueShape& shape = plan_->value(operation).shape;
  Initializer chosen = initializer_of(operation, "init");
  if (!chosen && shape.is_matrix()) chosen = initializers().weights;
  if (!chosen && !own.arguments.empty()) chosen = init::constant(plan_->value(own.arguments[0].operation).number());
  if (!chosen) chosen = init::fan_in(size());
  return NeuralVariable(own.frozen ? statistic(own.name, shape.sizes, chosen).stored()
                                   : parameter(own.name, shape.sizes, chosen));
}

NeuralVariable EquationCell::earlier_value(std::size_t operation, const State& state) const {
  std::int64_t place = std::ssize(program_.states) + shape_rule::steps_back(plan_->call_of(operation)) - 1;
  for (const auto& [other, kept] : plan_->histories()) {
    if (other < program_.operations[operation].arguments[0].operation) place += kept.steps;
  }
  return state[static_cast<std::size_t>(place)];
}

NeuralVariable EquationCell::call(std::size_t operation, const State& state) {
  const Operation& own = program_.operations[operation];
  const EquationFunction& function = *own.function;
  if (function.shape == shape_rule::dense) return dense(operation);
  if (function.origin == Origin::learned) return own_parameter(operation);
  if (function.named) return norm(operation);
  if (calls_previous(own)) return earlier_value(operation, state);

  CellCall given = plan_->call_of(operation);
  if (function.name == "dropout")
    return dropout(rows_of(own.arguments[0].operation, given.result), given.arguments[1].number());
  for (std::size_t i = 0; i < own.arguments.size(); ++i)
    given.arguments[i].tensor = value_of(own.arguments[i].operation).tensor;
  return function.apply(given);
}

State EquationCell::step(const NeuralVariable& x, const State& state) {
  State inputs{x};
  for (std::size_t i = 1; i < program_.arguments.size(); ++i) inputs.push_back(argument(i - 1));
  Sizes widths;
  for (const NeuralVariable& input : inputs) widths.push_back(input.dim());
  CellPlan& plan = plan_for(widths);
  plan.forget_learned_values();
  x_ = x;
  tensors_.assign(program_.operations.size(), {});

  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    const Operation& operation = program_.operations[i];
    if (operation.within_start || plan.value(i).origin == Origin::fixed) continue;
    if (operation.kind == Operation::Kind::input) tensors_[i] = inputs[operation.index];
    if (operation.kind == Operation::Kind::state)
      tensors_[i] = in_shape(state[operation.index], for_each_row(x.train().shape(0), plan.value(i).shape.axes()));
    if (operation.kind == Operation::Kind::call) plan.at(i, [&] { tensors_[i] = call(i, state); });
  }

  for (const CellProgram::Use& penalty : program_.penalties) add_penalty(*this, tensors_[penalty.operation]);
  State next = results(state);
  for (const auto& [name, value] : program_.named) {
    // An argument that no line sets is shown by the layer that gives it.
    const bool is_set = value.column > 0;
    if (is_set && tensors_[value.operation].defined() && !plan.value(value.operation).shape.is_number())
      name_value(*this, name, tensors_[value.operation]);
  }
  return next;
}

State EquationCell::results(const State& state) {
  const CellPlan& plan = *plan_;
  State next;
  if (program_.output) {
    const ValueShape& shape = plan.value(program_.output->operation).shape;
    next.push_back(rows_of(program_.output->operation, shape.is_number() ? ValueShape{{size()}} : shape));
  }
  for (std::size_t i = 0; i < program_.states.size(); ++i) {
    const CellProgram::DeclaredState& declared = program_.states[i];
    const NeuralVariable value = rows_of(declared.next.operation, plan.value(declared.operation).shape);
    next.push_back(is_output(i) && declared.per_head ? join_heads(value) : value);
  }
  // Each kept value moves one place back.
  auto kept = state.begin() + std::ssize(program_.states);
  for (const auto& [operation, history] : plan.histories()) {
    next.push_back(rows_of(operation, history.shape));
    next.insert(next.end(), kept, kept + history.steps - 1);
    kept += history.steps;
  }
  return next;
}

}  // namespace gyre
