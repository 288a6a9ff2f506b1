#include <algorithm>

#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

VariableUse& use_in_current_scope(const Variable& variable, const std::string& given_key) {
  const Expr stored = variable.stored();
  Scope& scope = *stored.node()->graph->current;
  const std::string& key = given_key.empty() ? scope.updates_key : given_key;
  for (VariableUse& use : scope.variables) {
    if (use.variable.is(variable) && use.key == key) return use;
  }
  const Expr entry = scope.parent == nullptr ? stored : make_parameter(stored.graph(), type_of(stored));
  return scope.variables.emplace_back(VariableUse{variable, key, entry, entry});
}

}  // namespace

VariableState& VariableState::of(const Variable& variable) {
  if (!variable.defined()) fail("a variable is undefined; make it with Graph::variable");
  return *variable.state_;
}

Variable VariableState::create(Graph& graph, const std::string& name, const Type& type) {
  Variable variable;
  variable.state_ = std::make_shared<VariableState>();
  variable.state_->name = name;
  variable.state_->type = type;
  variable.state_->stored =
      make_node(graph, op::variable, {}, {.dims = type.shape, .dtype = type.dtype, .variable = variable}).output();
  return variable;
}

const std::string& Variable::name() const { return VariableState::of(*this).name; }

void VariableState::fetch() {
  const std::scoped_lock lock(mutex);
  if (is_only_on_device) value = on_device->download();
  is_only_on_device = false;
}

Tensor Variable::value() const {
  VariableState& state = VariableState::of(*this);
  state.fetch();
  return state.value;
}

void Variable::set(const Tensor& value) const {
  VariableState& state = VariableState::of(*this);
  const auto fits = [](const Dim& dim, std::int64_t size) { return !dim.is_constant() || dim.value() == size; };
  if (value.dtype() != state.type.dtype || !std::ranges::equal(state.type.shape, value.shape(), fits)) {
    fail("the variable '", state.name, "' holds ", state.value, ", and cannot be set to ", value);
  }
  state.store(value);
}

void Variable::reset() const {
  VariableState& state = VariableState::of(*this);
  state.store(Tensor::zeros(state.value.dtype(), value().shape()));
  state.blank = state.carried;
}

Expr Variable::stored() const {
  const VariableState& state = VariableState::of(*this);
  if (!state.stored.defined()) fail("the variable '", state.name, "' has outlived its graph; only its value is left");
  return state.stored;
}

Expr Variable::read(const std::string& key) const { return use_in_current_scope(*this, key).latest; }

void Variable::assign(const Expr& value, const std::string& key) const {
  const Expr leaf = stored();
  const std::string what = message("assigning to the variable '", name(), "'");
  require_visible(leaf.graph(), value, what);
  if (value.dtype() != leaf.dtype() || type_of(value).array) {
    fail(what, ": it holds ", leaf, ", but the value is ", value, "; cast it");
  }
  const Expr checked = require_shape(value, leaf.shape(), what);
  use_in_current_scope(*this, key).latest = checked;
}

Updates merge_updates(const Updates& a, const Updates& b) {
  Updates merged = a;
  for (const Update& update : b) {
    const auto known = std::ranges::find_if(merged, [&](const Update& u) { return u.variable.is(update.variable); });
    if (known == merged.end()) {
      merged.push_back(update);
    } else if (!known->value.is(update.value)) {
      fail("two updates give the variable '", update.variable.name(),
           "' different values, and one would be lost; file both writes under one key, so that they chain");
    }
  }
  return merged;
}

}  // namespace gyre
