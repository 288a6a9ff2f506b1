#pragma once

#include <algorithm>

#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"
#include "trace.hpp"

namespace gyre::python {

/// Copies values of a graph into a trace, in which each of that graph's inputs and variables is an argument.
class LeafBinder : public Rewriter {
 public:
  LeafBinder(Graph& source, Trace& trace, const CallRequest& request)
      : Rewriter(*trace.graph), source_(source), trace_(trace), request_(request) {}

  Expr copied(const Expr& x) { return run({&x, 1}, root_scope(source_))[0]; }

  void add_argument(const Expr& leaf, const std::string& name) {
    const Shape shape = copied_shape(leaf);
    bind(leaf, trace_.arguments.emplace_back(target().input(name, leaf.dtype(), {shape.begin(), shape.end()})));
  }

  void start_at_zero(const Variable& state) {
    bind(state.stored(), target().zeros(state.stored().dtype(), copied_shape(state.stored())));
  }

  /// The last arguments.
  void add_weights_and_seed(const std::vector<Parameter>& parameters) {
    for (const auto& [name, shape] : request_.weights) {
      const auto found =
          std::ranges::find(parameters, name, [](const Parameter& each) { return each.variable.name(); });
      if (found != parameters.end()) {
        add_weight(*found);
      } else {
        trace_.arguments.push_back(target().input(name, request_.dtype, {shape.begin(), shape.end()}));
      }
    }
    for (const Parameter& parameter : parameters) {
      if (is_bound(parameter.variable.stored())) continue;
      if (!request_.weights.empty())
        fail("for such inputs, the layer would need another weight, ", parameter.variable.name());
      add_weight(parameter);
    }
    trace_.draws = GraphState::of(source_).random_state.defined();
    if (!trace_.draws && !request_.takes_seed) return;
    const Expr random_state = source_.random_state().stored();
    if (request_.takes_seed) return add_argument(random_state, "seed");
    bind(random_state, target().zeros(int64, {2}));
  }

  /// The results that follow the outputs, up to the states. `lengths` are undefined if all rows of `output` are full.
  void add_further_results(const Expr& penalty, const Expr& output, const Expr& lengths) {
    std::vector<Expr>& results = trace_.results;
    if (request_.gives_penalty)
      results.push_back(cast(request_.training ? copied(penalty) : target().zeros(float32, {}), request_.dtype));
    if (request_.gives_lengths) {
      const Shape shape = copied(output).shape();
      results.push_back(lengths.defined() ? cast(copied(lengths), int64)
                                          : broadcast_to(target().value_of(shape.at(0)), {shape.at(1)}));
    }
    if (!request_.training) return;
    for (const Expr& statistic : statistics_) results.push_back(stop_gradient(copied(statistic)));
  }

 private:
  void add_weight(const Parameter& parameter) {
    const Variable& variable = parameter.variable;
    const auto update = std::ranges::find_if(updates_, [&](const Update& each) { return each.variable.is(variable); });
    if (update != updates_.end()) statistics_.push_back(update->value);
    trace_.weights.push_back({variable.name(), variable.value(), parameter.trainable, update != updates_.end()});
    add_argument(variable.stored(), variable.name());
  }

  Shape copied_shape(const Expr& leaf) {
    run(leaf.node()->sizes, root_scope(source_));
    return (*this)(type_of(leaf)).shape;
  }

  Graph& source_;
  Trace& trace_;
  const CallRequest& request_;
  Updates updates_ = source_.get_updates();
  std::vector<Expr> statistics_;
};

}  // namespace gyre::python
