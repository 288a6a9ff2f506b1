#include "exchange/onnx_import/translator.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/graph/graph_state.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "exchange/onnx_import/operators/operators.hpp"
#include "model/file/graph_limits.hpp"

namespace gyre::onnx_import {
namespace {

/// A function counts at each call, and a loop's body each time that it is built.
constexpr std::int64_t max_nodes_run = 200'000;
constexpr std::size_t max_nodes_built = 600'000;

/// Passes every node, where other errors are noted and the work goes on.
class PastLimit : public InputError {
 public:
  using InputError::InputError;
};

bool is_uniform(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  const std::size_t size = size_of(tensor.dtype());
  return tensor.size() <= 1 || std::memcmp(bytes.data(), bytes.data() + size, bytes.size() - size) == 0;
}

/// Whether the op's results are elements of its first input, whatever their type.
bool only_moves_elements(std::string_view op) {
  constexpr std::string_view ops[] = {"Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"};
  return std::ranges::count(ops, op) > 0;
}

/// Null if the node that makes it failed.
const Value* look_up(const Names& names, const std::string& name) {
  for (const Names* scope = &names; scope != nullptr; scope = scope->outer) {
    if (scope->failed.contains(name)) return nullptr;
    if (const auto found = scope->values.find(name); found != scope->values.end()) return &found->second;
  }
  fail("it reads ", in_quotes(name), ", which no earlier node makes");
}

void define(Names& names, const std::string& name, Value value) {
  if (!name.empty() && !names.values.emplace(name, std::move(value)).second)
    fail("two values are named ", in_quotes(name));
}

}  // namespace

Expr Translator::tensor_of(const Value& value, bool is_weight) {
  if (value.list) fail("it needs a tensor, but got a sequence");
  if (!value.defined()) fail("it lacks an input that it needs");
  if (value.byte_type != ByteType::none)
    fail<Unsupported>("it has 8-bit integers, which Gyre can only move, cast, or give to the quantised ops");
  if (value.stored == nullptr) return value.tensor;
  if (!value.stored->unsupported.empty())
    fail<Unsupported>(in_quotes(value.stored_name), " has ", value.stored->unsupported, ", which Gyre lacks");
  const Tensor& tensor = value.stored->value;
  if (const auto found = weights_.find(value.stored); found != weights_.end()) return found->second;
  if (const auto found = constants_.find(value.stored); found != constants_.end() && !is_weight) return found->second;

  // Every body can see them there.
  const ReopenedScope root(graph, root_scope(graph));
  const LayerLabel unlabelled(graph, {});
  if (is_floating(tensor.dtype()) && tensor.size() > 0 && (is_weight || !is_uniform(tensor))) {
    // Safetensors keeps one name for itself, and branches may each have their own tensor of a name.
    std::string name = value.stored_name;
    while (name.empty() || name == "__metadata__" || graph.find_variable(name)) name += message('_', weights_.size());
    return weights_[value.stored] = graph.variable(name, tensor).stored();
  }
  if (!is_floating(tensor.dtype()) || tensor.size() <= KnownValues::max_elements)
    return constants_[value.stored] = graph.constant(tensor);
  const double first = tensor.dtype() == float32 ? tensor.values<float>()[0] : tensor.values<double>()[0];
  return constants_[value.stored] = graph.full(tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}, first);
}

Expr Translator::widened(Value value) {
  if (std::exchange(value.byte_type, ByteType::none) == ByteType::none) return tensor_of(value);
  warnings.insert("the file is quantised; Gyre rounds as it does, but holds and computes its 8-bit numbers in float32");
  // Training must leave them whole.
  return stop_gradient(tensor_of(value));
}

void Translator::require_within_limits() {
  if (++nodes_run_ > max_nodes_run) fail<PastLimit>("it has more than the limit of ", max_nodes_run, " nodes");
  if (GraphState::of(graph).nodes.size() > max_nodes_built)
    fail<PastLimit>("its nodes make more than the limit of ", max_nodes_built, " operations");
  if (depth_ > max_loop_nesting)
    fail<PastLimit>("its loops, branches and functions nest deeper than the limit of ", max_loop_nesting);
}

void Translator::add_problem(const FileNode& node, std::string_view text, bool unsupported) {
  problems.push_back({message("the node ", in_quotes(node.name), " (", node.op, "): ", text), unsupported});
}

/// All that can be said of a node whose inputs are missing.
void Translator::check_ops(const FileNode& node) {
  require_within_limits();
  if (find_operator(node.op) == nullptr && !file.functions.contains(node.op))
    add_problem(node, "Gyre does not have this op", true);
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.graph == nullptr) continue;
    for (const FileNode& inner : attribute.graph->nodes) check_ops(inner);
  }
}

std::vector<Value> Translator::results_of(const FileNode& node, std::vector<Value> inputs, const Names& names) {
  const ByteType moved = !inputs.empty() && only_moves_elements(node.op) ? inputs[0].byte_type : ByteType::none;
  if (moved != ByteType::none) inputs[0] = widened(inputs[0]);
  Call call(*this, node, inputs, names);
  if (const auto function = file.functions.find(node.op); function != file.functions.end()) {
    std::vector<Value> all = inputs;
    all.resize(std::max(all.size(), function->second.body.inputs.size()));
    return run(function->second.body, all, {.function = &function->second, .attributes = call.attributes()});
  }
  const LayerLabel label(graph, node.name);
  if (const Expr first = find_operator(node.op)(call); first.defined()) call.give(0, first);
  std::vector<Value> results = call.finish();
  for (Value& result : results) {
    if (!result.tensor.defined()) continue;
    require_modest_size(result.tensor);
    for (const Dim& size : result.tensor.shape()) known.note_size(size);
    result.tensor = known.folded(result.tensor);
    if (moved != ByteType::none) result.byte_type = moved;
  }
  return results;
}

void Translator::run_node(const FileNode& node, Names& names) {
  LoopBuilder* const around = loop;
  try {
    require_within_limits();
    std::vector<Value> inputs;
    bool can_run = find_operator(node.op) != nullptr || file.functions.contains(node.op);
    for (const std::string& name : node.inputs) {
      const Value* value = name.empty() ? nullptr : look_up(names, name);
      can_run = can_run && (name.empty() || value != nullptr);
      inputs.push_back(value == nullptr ? Value() : *value);
    }
    if (can_run) {
      const std::vector<Value> results = results_of(node, inputs, names);
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        if (i >= results.size() || !results[i].defined()) fail<Unsupported>("Gyre cannot give its output ", i + 1);
        define(names, node.outputs[i], results[i]);
      }
      return;
    }
    check_ops(node);
  } catch (const PastLimit&) {
    throw;
  } catch (const Error& error) {
    if (dynamic_cast<const GraphFailed*>(&error) == nullptr)
      add_problem(node, error.what(), dynamic_cast<const Unsupported*>(&error) != nullptr);
  }
  loop = around;
  names.failed.insert(node.outputs.begin(), node.outputs.end());
}

std::vector<Value> Translator::run(const FileGraph& body, const std::vector<Value>& inputs, Names names) {
  if (inputs.size() != body.inputs.size())
    fail("its graph takes ", body.inputs.size(), " inputs, but is given ", inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) define(names, body.inputs[i].name, inputs[i]);
  for (const auto& [name, tensor] : body.initializers) {
    require_within_limits();
    define(names, name, Value::of(tensor, name));
  }
  ++depth_;
  for (const FileNode& node : body.nodes) run_node(node, names);
  --depth_;
  std::vector<Value> outputs;
  for (const Declaration& output : body.outputs) {
    const Value* value = look_up(names, output.name);
    if (value == nullptr) throw GraphFailed();
    outputs.push_back(*value);
  }
  return outputs;
}

}  // namespace gyre::onnx_import
