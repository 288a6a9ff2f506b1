#include "core/graph/scope.hpp"

#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {

OpenScope::OpenScope(Graph& graph, const std::string& name, const std::string& updates_key)
    : graph_(&GraphState::of(graph)), outer_(graph_->current) {
  if (outer_->depth >= max_loop_nesting) fail("loop '", name, "': loops nest more than ", max_loop_nesting, " deep");
  scope_ = &graph_->scopes.emplace_back(Scope{.parent = outer_,
                                              .depth = outer_->depth + 1,
                                              .name = name,
                                              .updates_key = updates_key.empty() ? outer_->updates_key : updates_key});
  graph_->current = scope_;
  scope_->index = make_parameter(graph, {int64, {}});
}

void OpenScope::close() {
  if (graph_ != nullptr) graph_->current = outer_;
  graph_ = nullptr;
}

ReopenedScope::ReopenedScope(Graph& graph, const Scope* scope) : graph_(GraphState::of(graph)), outer_(graph_.current) {
  graph_.current = const_cast<Scope*>(scope);
}

ReopenedScope::~ReopenedScope() { graph_.current = outer_; }

const Scope* current_scope(const Graph& graph) { return GraphState::of(graph).current; }

const Scope* root_scope(const Graph& graph) { return &GraphState::of(graph).scopes.front(); }

Expr make_parameter(Graph& graph, const Type& type) {
  GraphState& state = GraphState::of(graph);
  Node node = state.start_node(op::parameter, {}, {}, state.current);
  node.types = {type};
  return state.add(std::move(node)).output();
}

}  // namespace gyre
