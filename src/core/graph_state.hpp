#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "core/scope.hpp"

namespace gyre {

struct VariableState {
  std::string name;
  /// Its sizes are meaningful only while the graph lives.
  Type type;
  /// Undefined once the graph is gone.
  Expr stored;
  bool carried = false;

  Tensor value;
  /// Carried state that has not been written: zeros of whatever size a call has.
  bool blank = false;
  /// Grows at each change, so that what was derived from the value can be kept until then.
  std::uint64_t version = 1;
  /// Held while a call takes its number from the random state.
  std::mutex draw_mutex;
  bool is_random_state = false;

  void store(const Tensor& next) {
    value = next;
    blank = false;
    ++version;
  }

  static VariableState& of(const Variable& variable);
  static Variable create(Graph& graph, const std::string& name, const Type& type);
};

/// Nodes are kept side by side, not by one another, so that destroying a long chain does not recurse.
struct GraphState {
  GraphState() = default;
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;
  ~GraphState();

  static GraphState& of(const Graph& graph) { return *graph.state_; }

  /// A node without types, after checking that all it uses is visible in `scope`.
  Node start_node(const Op& op, std::vector<Expr> operands, Attributes attributes, const Scope* scope);
  Node& add(Node node);

  Graph* owner = nullptr;
  std::uint64_t seed = 0;
  std::deque<Node> nodes;
  std::deque<Scope> scopes;
  Scope* current = nullptr;

  std::unordered_set<std::string> layer_names;
  std::string_view layer;

  std::unordered_map<std::string, Expr> symbols;
  /// Quotients, maxima and minima of sizes, so that computing one twice gives sizes that are known to be equal.
  std::vector<Expr> derived_sizes;
  std::vector<Variable> variables;
  std::unordered_map<std::string, Variable> variables_by_name;
  Variable random_state;
  std::int64_t random_ops = 0;
  /// From `set_test_value`, by the input's id.
  std::map<std::int64_t, Tensor> samples;
};

}  // namespace gyre
