#include "core/graph/rewrite.hpp"
#include "core/loops/taps.hpp"
#include "core/loops/trace.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// The condition before the first step. It is traced in a scope of its own, so that it reads variables under the
/// loop's key, as it does after each step.
NeuralVariable first_test(Graph& graph, const std::function<NeuralVariable()>& condition, const WhileOptions& options,
                          const std::string& label) {
  OpenScope scope(graph, options.name.empty() ? label : options.name, options.updates_key);
  const NeuralVariable traced = condition();
  require_boolean_scalar(graph, traced, label + ": the condition");
  scope.close();

  Rewriter rewriter(graph);
  rewriter.bind(scope.index(), graph.zeros(int64, {}));
  for (const VariableUse& use : scope.variables()) {
    if (use.written())
      fail(label, ": the condition assigns to the variable '", use.variable.name(), "'; do that in the body");
    rewriter.bind(use.entry, use.variable.read(use.key));
  }
  const std::vector<Expr> sides = rewriter.run(std::vector<Expr>{traced.train(), traced.test()}, scope.scope());
  return NeuralVariable(sides[0], sides[1]);
}

}  // namespace

Leaves detail::flat_while(const std::function<NeuralVariable(const Leaves&)>& condition,
                          const std::function<Leaves(const Leaves&)>& body, Leaves initial,
                          const WhileOptions& options) {
  const std::string label = loop_label("while_loop", options.name);
  Graph& graph = graph_of(initial, {}, label);
  if (options.max_steps && options.max_steps->is_constant() && options.max_steps->value() < 0) {
    fail(label, ": max_steps is ", *options.max_steps, " but must not be negative");
  }
  materialize(graph, initial, label);
  const CarrySlots slots(std::move(initial), label);
  const Leaves start = slots.initial();
  const NeuralVariable enter = first_test(graph, [&] { return condition(slots.arguments(start)); }, options, label);

  Trace trace(graph, label,
              {.name = options.name,
               .steps = options.max_steps,
               .truncate_gradient = options.truncate_gradient,
               .checkpoint = options.checkpoint,
               .updates_key = options.updates_key,
               .return_updates = options.return_updates});
  const Leaves carry = trace.add_carries(start);
  const Leaves next = trace.set_next(slots.advance(carry, body(slots.arguments(carry))));
  trace.set_condition(enter, condition(slots.arguments(next)));
  return slots.finals(trace.finish().carry);
}

}  // namespace gyre
