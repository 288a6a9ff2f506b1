#include "gyre/core/graph.hpp"

#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {

GraphState::~GraphState() {
  for (const Variable& variable : variables) VariableState::of(variable).stored = {};
  if (random_state.defined()) VariableState::of(random_state).stored = {};
}

Graph::Graph(std::uint64_t seed) : state_(std::make_unique<GraphState>()) {
  state_->owner = this;
  state_->seed = seed;
  state_->current = &state_->scopes.emplace_back(Scope{.updates_key = default_updates_key});
}

Graph::Graph(Graph&& other) noexcept { *this = std::move(other); }

Graph& Graph::operator=(Graph&& other) noexcept {
  state_ = std::move(other.state_);
  if (state_) state_->owner = this;
  return *this;
}

Graph::~Graph() = default;

std::uint64_t Graph::seed() const { return state_->seed; }

Expr Graph::input(const std::string& name, DType dtype, const std::vector<Axis>& shape) {
  Shape dims;
  for (const Axis& axis : shape) {
    const std::string* size_name = std::get_if<std::string>(&axis.size_);
    dims.push_back(size_name != nullptr ? size(*size_name) : std::get<Dim>(axis.size_));
  }
  return make_node(*this, op::input, {}, {.dims = std::move(dims), .dtype = dtype, .text = name}).output();
}

Dim Graph::size(const std::string& name) { return Dim::of(make_node(*this, op::symbol, {}, {.text = name}).output()); }

Expr Graph::constant(const Tensor& value) { return make_node(*this, op::constant, {}, {.tensor = value}).output(); }

Expr Graph::full(DType dtype, const Shape& shape, double value) {
  return broadcast_to(constant(Tensor::full(dtype, {}, value)), shape);
}

Expr Graph::iota(DType dtype, const Dim& count) {
  return make_node(*this, op::iota, {}, {.dims = {count}, .dtype = dtype}).output();
}

Expr Graph::value_of(const Dim& size) {
  if (size.is_constant()) return constant(size.value());
  return make_node(*this, op::size_value, {}, {.dims = {size}}).output();
}

Variable Graph::random_state() {
  if (!state_->random_state.defined()) {
    state_->random_state = VariableState::create(*this, "random_state", {int64, {2}});
    VariableState& state = VariableState::of(state_->random_state);
    state.is_random_state = true;
    state.value = Tensor::zeros(int64, {2});
  }
  return state_->random_state;
}

namespace {

Variable add_variable(Graph& graph, const std::string& name, const Type& type) {
  GraphState& state = GraphState::of(graph);
  if (state.variables_by_name.contains(name)) fail("the graph already has a variable '", name, "'; give another name");
  const Variable variable = VariableState::create(graph, name, type);
  state.variables.push_back(variable);
  return state.variables_by_name[name] = variable;
}

}  // namespace

Variable Graph::variable(const std::string& name, const Tensor& initial) {
  Variable variable =
      add_variable(*this, name, {initial.dtype(), Shape(initial.shape().begin(), initial.shape().end())});
  VariableState::of(variable).value = initial;
  return variable;
}

Variable Graph::carried_state(const std::string& name, DType dtype, const Shape& shape) {
  Variable variable = add_variable(*this, name, {dtype, shape});
  Sizes sizes;
  for (const Dim& dim : shape) sizes.push_back(dim.is_constant() ? dim.value() : 0);
  VariableState& state = VariableState::of(variable);
  state.carried = state.blank = true;
  state.value = Tensor::zeros(dtype, sizes);
  return variable;
}

std::optional<Variable> Graph::find_variable(const std::string& name) const {
  const auto found = state_->variables_by_name.find(name);
  return found == state_->variables_by_name.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Variable> Graph::variables() const { return state_->variables; }

Updates Graph::get_updates(const std::string& key) const {
  Updates updates;
  for (const VariableUse& use : state_->scopes.front().variables) {
    if (use.key == key && use.written()) updates.push_back({use.variable, use.latest});
  }
  return updates;
}

}  // namespace gyre
