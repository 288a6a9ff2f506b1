#include "train/loop/diagnosis.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/graph/evaluate.hpp"
#include "core/graph/op.hpp"
#include "core/graph/scope.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/grad.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

using ExprSet = std::unordered_set<Expr>;

/// Those of the values behind `roots` that hold NaN or an infinity.
ExprSet non_finite_values(const std::vector<Expr>& roots, const Network& network, const Batch& batch) {
  std::vector<Expr> values;
  std::vector<Expr> faults;
  for (const Node* node : nodes_needed(roots, root_scope(roots.front().graph()))) {
    for (const Expr& value : node->outputs()) {
      if (!is_floating(value.dtype()) || type_of(value).array) continue;
      values.push_back(value);
      faults.push_back(sum(cast(!is_finite(value), int64)));
    }
  }
  Bindings bindings;
  for (const Placeholder& input : network.inputs) bind_input(input.value, batch.at(input.name), bindings);
  const std::vector<Tensor> counts = evaluate(faults, std::move(bindings));
  ExprSet found;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (counts[i].item<std::int64_t>() > 0) found.insert(values[i]);
  }
  return found;
}

/// The nodes from `value` back to the first that was given only finite values.
std::vector<const Node*> trail_from(const Expr& value, const ExprSet& non_finite) {
  std::vector<const Node*> trail{value.node()};
  while (true) {
    const std::vector<Expr>& operands = trail.back()->operands;
    const auto cause = std::ranges::find_if(operands, [&](const Expr& x) { return non_finite.contains(x); });
    if (cause == operands.end()) return trail;
    trail.push_back(cause->node());
  }
}

std::string describe_builder(const std::vector<const Node*>& trail, const Network& network) {
  const auto labelled =
      std::find_if(trail.rbegin(), trail.rend(), [](const Node* node) { return !node->layer.empty(); });
  const std::string_view label =
      labelled == trail.rend() ? std::string_view(network.heads.front().loss_type) : (*labelled)->layer;
  const auto head = std::ranges::find(network.heads, label, &Head::loss_type);
  if (head == network.heads.end()) return message("layer \"", label, '"');
  return message("the loss on the output of layer \"", head->output.train().node()->layer, '"');
}

std::string describe(const std::vector<const Node*>& trail, const Network& network) {
  const Node& origin = *trail.back();
  const std::string layer = describe_builder(trail, network);
  if (origin.op == &op::input) return message("the data's \"", origin.attributes.text, "\", as read by ", layer);
  if (origin.op == &op::variable) return message("the weight ", origin.attributes.variable.name(), " of ", layer);
  return message(layer, ", at the op \"", origin.op->name, '"');
}

}  // namespace

std::string find_non_finite(const Network& network, const std::vector<Variable>& parameters, const Batch& batch) {
  const Expr loss = network.objective();
  std::vector<Expr> roots{loss};
  const std::vector<Expr> gradients = grad(loss, parameters);
  for (const Expr& gradient : gradients) roots.push_back(sum(square(gradient)));
  const ExprSet non_finite = non_finite_values(roots, network, batch);

  if (non_finite.contains(loss)) return "It starts in " + describe(trail_from(loss, non_finite), network) + ".";
  // The last layer's gradient is the first to be computed.
  for (std::size_t i = parameters.size(); i-- > 0;) {
    if (non_finite.contains(gradients[i])) {
      return message("The loss is finite, but not the gradient of ", parameters[i].name(), ". It starts in ",
                     describe(trail_from(gradients[i], non_finite), network), ".");
    }
    if (non_finite.contains(roots[i + 1])) return message("The gradient of ", parameters[i].name(), " overflows.");
  }
  return {};
}

}  // namespace gyre
