#pragma once

#include <string>
#include <vector>

#include "core/graph/node.hpp"

namespace gyre {

constexpr int max_loop_nesting = 32;

/// What a body has done with one variable under one key.
struct VariableUse {
  Variable variable;
  std::string key;
  /// The value when the scope is entered: a parameter in a body, the stored value in the root scope.
  Expr entry;
  /// After the last write, or `entry`.
  Expr latest;

  bool written() const { return !latest.is(entry); }
};

/// The root of a graph or the inside of a body. A node may use the values of its own scope and of those around it.
struct Scope {
  const Scope* parent = nullptr;
  int depth = 0;
  std::string name;
  /// The step, an int64 scalar parameter. Random draws in the scope depend on it.
  Expr index;
  /// For reads and writes that name no key.
  std::string updates_key;
  std::vector<VariableUse> variables;
  /// While a body with lengths is traced: which rows take part in the step.
  Expr active;
};

/// While it lives, new nodes of the graph go to a new scope inside the current one.
///
/// The first read of a variable in a scope gives a parameter, since a later write would make it a carry. Whoever traces
/// a user's body must therefore bind the `entry` of each of `variables()`: to a carry if it was written, and else to
/// `variable.read(key)` outside.
class OpenScope {
 public:
  /// An empty key keeps that of the scope around it.
  OpenScope(Graph& graph, const std::string& name, const std::string& updates_key = {});
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;
  ~OpenScope() { close(); }

  /// Returns to the scope around it. The scope itself lives as long as the graph.
  void close();

  void set_active(const Expr& rows) { scope_->active = rows; }

  const Scope* scope() const { return scope_; }
  const Expr& index() const { return scope_->index; }
  const std::vector<VariableUse>& variables() const { return scope_->variables; }

 private:
  GraphState* graph_;
  Scope* scope_;
  Scope* outer_;
};

/// While it lives, new nodes go to a scope that was closed. The body that owns the scope does not change.
class ReopenedScope {
 public:
  ReopenedScope(Graph& graph, const Scope* scope);
  ReopenedScope(const ReopenedScope&) = delete;
  ReopenedScope& operator=(const ReopenedScope&) = delete;
  ~ReopenedScope();

 private:
  GraphState& graph_;
  Scope* outer_;
};

const Scope* current_scope(const Graph& graph);
const Scope* root_scope(const Graph& graph);

/// A placeholder in the current scope.
Expr make_parameter(Graph& graph, const Type& type);

/// Throws, starting with `what`, unless `x` is defined and may be used in the current scope of `graph`.
void require_visible(const Graph& graph, const Expr& x, std::string_view what);

}  // namespace gyre
