// `custom_gradient` traces the user's gradient rule once, into a scope of its own whose parameters stand for the
// outputs and their gradients. The node passes the forward values through, and its derivative is a copy of that scope
// with the parameters bound.

#include <algorithm>

#include "core/autodiff/backward.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/rewrite.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

std::vector<Expr> defined_gradients(const GradientBody& body) {
  std::vector<Expr> results = body.input_gradients;
  std::erase_if(results, [](const Expr& x) { return !x.defined(); });
  return results;
}

void differentiate(Backward& backward) {
  const Node& node = backward.node();
  const GradientBody& body = *node.attributes.gradient;
  Graph& graph = node.output().graph();
  const std::size_t inputs = body.input_gradients.size();
  Rewriter rule(graph);
  rule.bind(body.scope->index, graph.value_of(0));
  for (std::size_t i = 0; i < body.outputs.size(); ++i) {
    const Expr output = node.output(static_cast<int>(i));
    const Expr& gradient = backward.gradient(output);
    rule.bind(body.outputs[i], output);
    rule.bind(body.output_gradients[i], gradient.defined() ? gradient : zeros_of(graph, type_of(output)));
    // The forward rule saw the inputs through stop_gradient, so this reaches only what it captured.
    backward.add(inputs + i, gradient);
  }
  rule.run(defined_gradients(body), body.scope);
  for (std::size_t i = 0; i < inputs; ++i) backward.add(i, rule(body.input_gradients[i]));
}

}  // namespace

const Op op::custom_gradient{.name = "custom_gradient", .arity = -1, .differentiate = differentiate};

Node& make_custom_gradient(const std::vector<Expr>& inputs, const std::vector<Expr>& values, GradientBody body) {
  GraphState& graph = *values[0].node()->graph;
  std::vector<Expr> operands = inputs;
  operands.insert(operands.end(), values.begin(), values.end());
  const std::vector<Expr> results = defined_gradients(body);
  const std::vector<Expr> captured = outer_values(nodes_needed(results, body.scope), results, body.scope);
  operands.insert(operands.end(), captured.begin(), captured.end());
  Node node = graph.start_node(op::custom_gradient, std::move(operands),
                               {.gradient = std::make_shared<const GradientBody>(std::move(body))}, graph.current);
  for (const Expr& value : values) node.types.push_back(type_of(value));
  return graph.add(std::move(node));
}

std::vector<Expr> custom_gradient(const std::vector<Expr>& inputs, const ForwardRule& forward,
                                  const GradientRule& gradient) {
  std::vector<Expr> detached(inputs.size());
  std::ranges::transform(inputs, detached.begin(), stop_gradient);
  const std::vector<Expr> values = forward(detached);
  if (values.empty()) fail("custom_gradient: the forward rule returned nothing");
  Graph& graph = values[0].graph();

  OpenScope scope(graph, "custom_gradient");
  GradientBody body{.scope = scope.scope()};
  for (const Expr& value : values) {
    body.outputs.push_back(make_parameter(graph, {value.dtype(), value.shape()}));
    body.output_gradients.push_back(make_parameter(graph, {value.dtype(), value.shape()}));
  }
  body.input_gradients = gradient(inputs, body.outputs, body.output_gradients);
  if (body.input_gradients.size() != inputs.size()) {
    fail("custom_gradient: the gradient rule returned ", body.input_gradients.size(), " values for ", inputs.size(),
         " inputs; return one for each, undefined for none");
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Expr& result = body.input_gradients[i];
    if (!result.defined()) continue;
    const std::string what = message("custom_gradient: the gradient of input ", i);
    require_visible(graph, result, what);
    if (result.dtype() != inputs[i].dtype()) fail(what, " is ", result, ", but the input is ", inputs[i]);
    result = require_shape(result, inputs[i].shape(), what);
  }
  if (!scope.variables().empty()) {
    fail("custom_gradient: the gradient rule uses the variable '", scope.variables()[0].variable.name(),
         "'; read it before the call and capture the value");
  }
  scope.close();
  return make_custom_gradient(inputs, values, std::move(body)).outputs();
}

}  // namespace gyre
