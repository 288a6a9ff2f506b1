#include "model/file/int8_weights.hpp"

#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"
#include "core/ops/int8.hpp"

namespace gyre {
namespace {

void add_int8_weights(const std::vector<Node*>& nodes, std::vector<Expr>& weights) {
  for (const Node* node : nodes) {
    if (node->op == &op::loop) add_int8_weights(loop_of(*node).nodes, weights);
    if (is_int8(*node)) weights.push_back(node->operands[node->op == &op::gather ? 0 : 1]);
  }
}

std::vector<Expr> int8_weights_of(const std::vector<Expr>& results) {
  std::vector<Expr> weights;
  if (!results.empty()) add_int8_weights(nodes_needed(results, root_scope(results[0].graph())), weights);
  return weights;
}

}  // namespace

bool is_quantized(const SavedModel& model) {
  std::vector<Expr> outputs;
  for (const SavedModel::Output& output : model.outputs) outputs.push_back(output.value);
  return !int8_weights_of(outputs).empty();
}

void mark_int8_weights(const std::vector<Expr>& results, TensorFile& file) {
  for (const Expr& weights : int8_weights_of(results)) {
    file.metadata[model_version_key] = std::to_string(int8_model_version);
    if (!made_by(weights, op::variable)) continue;
    const auto found = file.tensors.find(weights.node()->attributes.variable.name());
    if (found != file.tensors.end() && is_rounded_to_int8(found->second)) file.int8_tensors.insert(found->first);
  }
}

}  // namespace gyre
