#pragma once

#include <set>
#include <unordered_map>

#include "exchange/onnx_import/known_values.hpp"
#include "exchange/onnx_import/onnx_reader/file.hpp"

namespace gyre::onnx_import {

class LoopBuilder;

constexpr const char* half_precision_warning =
    "the file has half-precision numbers; Gyre holds and computes them in float32, so its results round less";

/// What a name of an ONNX graph stands for: a tensor, or a sequence of them. Neither, for one that is left out.
struct Value {
  struct List {
    /// Each stacks some of the elements along a first axis.
    std::vector<Expr> blocks;
    /// For one that a loop's body receives: that it begins with elements which only that loop has, and which of the
    /// loop's values it is.
    std::optional<std::pair<const Scope*, std::size_t>> continues;
  };

  Value(const Expr& x = {}) : tensor(x) {}
  Value(List elements) : list(std::move(elements)) {}

  static Value of(const StoredTensor& tensor, std::string name) {
    Value value;
    value.stored = &tensor;
    value.stored_name = std::move(name);
    value.byte_type = tensor.byte_type;
    return value;
  }

  bool defined() const { return tensor.defined() || list || stored != nullptr; }

  Expr tensor;
  std::optional<List> list;
  /// In place of `tensor`, for an initializer or a Constant. Its use decides whether it becomes a weight.
  const StoredTensor* stored = nullptr;
  std::string stored_name;
  ByteType byte_type = ByteType::none;
};

/// The names that a graph can see: its own, and those of the graphs around it.
struct Names {
  const Names* outer = nullptr;
  std::unordered_map<std::string, Value> values;
  /// The outputs of nodes that failed, or that read such.
  std::set<std::string> failed;
  /// Within a function: the function, and the attributes of its call.
  const FileFunction* function = nullptr;
  std::map<std::string, const Attribute*, std::less<>> attributes;
};

/// For what ONNX allows and Gyre does not do, as opposed to a node that could never run.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// Ends a graph whose problems are in `Translator::problems` already.
class GraphFailed : public Error {
 public:
  GraphFailed() : Error("the graph cannot be imported") {}
};

/// Builds ONNX graphs from Gyre's ops. After a node that fails it goes on with those that do not depend on it, so that
/// one run finds all problems.
class Translator {
 public:
  struct Problem {
    std::string text;
    bool unsupported = false;
  };
  /// A loop over steps, from which the axes of the inputs are told apart.
  struct Recurrence {
    Dim steps;
    Dim batch = 1;
  };

  Translator(const File& source, Graph& target) : file(source), graph(target), known(target) {}

  /// The outputs of `body`, in the graph's current scope. `names` needs only what lies around it. Throws `GraphFailed`.
  std::vector<Value> run(const FileGraph& body, const std::vector<Value>& inputs, Names names);
  /// A stored tensor of floating-point numbers becomes a weight if they differ, or with `is_weight`. Others are
  /// constants, such as an epsilon or an initial state of zeros.
  Expr tensor_of(const Value& value, bool is_weight = false);
  /// As `tensor_of`, for the ops that also take 8-bit integers.
  Expr widened(Value value);

  const File& file;
  Graph& graph;
  KnownValues known;
  std::vector<Problem> problems;
  std::set<std::string> warnings;
  std::vector<Recurrence> recurrences;
  /// The sizes that the file's inputs name.
  std::map<std::string, Dim> named_sizes;
  /// The innermost Loop whose body is being built; null if there is none.
  LoopBuilder* loop = nullptr;

 private:
  void run_node(const FileNode& node, Names& names);
  std::vector<Value> results_of(const FileNode& node, std::vector<Value> inputs, const Names& names);
  void add_problem(const FileNode& node, std::string_view text, bool unsupported);
  void check_ops(const FileNode& node);
  void require_within_limits();

  std::unordered_map<const StoredTensor*, Expr> weights_;
  std::unordered_map<const StoredTensor*, Expr> constants_;
  std::int64_t nodes_run_ = 0;
  int depth_ = 0;
};

}  // namespace gyre::onnx_import
