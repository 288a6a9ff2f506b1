#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "core/graph/scope.hpp"

namespace gyre {

class DryRun;
struct LayerValues;

/// A variable's value in a GPU's memory.
class DeviceValue {
 public:
  DeviceValue() = default;
  DeviceValue(const DeviceValue&) = delete;
  DeviceValue& operator=(const DeviceValue&) = delete;
  virtual ~DeviceValue() = default;

  virtual Tensor download() const = 0;
};

struct VariableState {
  std::string name;
  /// Its sizes are meaningful only while the graph lives.
  Type type;
  /// Undefined once the graph is gone.
  Expr stored;
  bool carried = false;

  /// Call `fetch` before reading it.
  Tensor value;
  /// The present value, if a GPU has it. While `is_only_on_device`, `value` is an older one.
  std::shared_ptr<DeviceValue> on_device;
  bool is_only_on_device = false;
  /// Carried state that has not been written: zeros of whatever size a call has.
  bool blank = false;
  /// Grows at each change, so that what was derived from the value can be kept until then.
  std::uint64_t version = 1;
  /// Held where reading changes the above: for a copy to or from a GPU, and for a number from the random state.
  std::mutex mutex;
  bool is_random_state = false;

  void fetch();
  void store(const Tensor& next) {
    value = next;
    note_change();
  }
  /// After `value` was changed where it lies.
  void note_change() {
    on_device.reset();
    is_only_on_device = blank = false;
    ++version;
  }

  static VariableState& of(const Variable& variable);
  static Variable create(Graph& graph, const std::string& name, const Type& type);
};

/// A loop that `checkpoint` or `truncate_gradient` cut into several, beside one loop that gives the same values.
struct SplitLoop {
  const Node* whole = nullptr;
  /// The last carries, and then the stacks.
  std::vector<Expr> results;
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
  /// Those that could run on from chunk to chunk.
  std::vector<SplitLoop> split_loops;
  std::vector<Variable> variables;
  std::unordered_map<std::string, Variable> variables_by_name;
  Variable random_state;
  std::int64_t random_ops = 0;
  /// From `set_test_value`, by the input's id.
  std::map<std::int64_t, Tensor> samples;

  /// Null until needed.
  std::shared_ptr<LayerValues> layer_values;
  /// Null outside of one.
  DryRun* dry_run = nullptr;
};

}  // namespace gyre
