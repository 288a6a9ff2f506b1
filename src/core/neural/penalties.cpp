#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/neural/layer_values.hpp"

namespace gyre {
namespace {

using Penalty = LayerValues::Penalty;

std::string penalty_label(const std::string& layer) {
  return layer.empty() ? "a layer's penalty" : "the penalty of layer " + in_quotes(layer);
}

Expr number_of(const Dim& size, const Expr& like) { return cast(like.graph().value_of(size), like.dtype()); }

bool is_same_at_each_step(const Penalty& penalty) {
  const std::vector<Expr> sides{penalty.value.train(), penalty.value.test()};
  return !has_lengths(penalty.value) && std::ranges::none_of(nodes_needed(sides, penalty.scope), [](const Node* node) {
    return node->op == &op::parameter;
  });
}

void move_before_loop(Graph& graph, Penalty& penalty) {
  const std::vector<Expr> sides =
      Rewriter(graph).run(std::vector{penalty.value.train(), penalty.value.test()}, penalty.scope);
  penalty.value = NeuralVariable(sides[0], sides[1]);
  penalty.scope = penalty.scope->parent;
}

/// The mean of each row as `[rows, 1]`, so that a loop stores little and its rows stay independent.
NeuralVariable row_means(const NeuralVariable& x) {
  return on_both(x, [](const Expr& side) {
    if (side.rank() == 0) return side;
    const Shape& shape = side.shape();
    return mean(reshape(side, {shape[0], element_count({shape.begin() + 1, shape.end()})}), {1}, true);
  });
}

/// Leaves one number for each row, or a scalar.
void reduce_to_rows(Penalty& penalty) {
  if (penalty.count.defined()) return;
  if (!has_lengths(penalty.value)) {
    penalty.value = row_means(penalty.value);
    return;
  }
  penalty.count = expand_dims(cast(penalty.value.lengths(), penalty.value.dtype()), 1);
  penalty.value = row_means(sum(penalty.value, {0}));
}

}  // namespace

void add_penalty(const Layer& layer, const NeuralVariable& value) {
  const LayerCall call = LayerCall::of(layer);
  const std::string what = penalty_label(call.name);
  if (!value.defined()) fail(what, " is undefined");
  Graph& graph = value.graph();
  for (const Expr& side : {value.train(), value.test()}) require_visible(graph, side, what);
  if (!is_floating(value.dtype()) || type_of(value.train()).array)
    fail(what, " must be floating-point numbers, not ", value.train(), "; cast it");
  LayerValues::of(graph).penalties.push_back({call.name, current_scope(graph), call.with_input_lengths(value)});
}

LoopPenalties::LoopPenalties(Graph& graph, TwinRecurrence& twins, const std::string& label)
    : graph_(graph), loop_(twins.both.loop) {
  std::vector<Loop::Output>& outputs = twins.both.loop.outputs;
  const auto add_output = [&](const Expr& value) {
    outputs.push_back({value, loop_.lengths.defined()});
    return outputs.size() - 1;
  };
  std::vector<Penalty>& penalties = LayerValues::of(graph).penalties;
  for (std::size_t i = 0; i < penalties.size(); ++i) {
    Penalty& penalty = penalties[i];
    if (penalty.scope != loop_.scope) continue;
    if (!loop_.branch && !penalty.count.defined() && is_same_at_each_step(penalty)) {
      move_before_loop(graph, penalty);
      continue;
    }
    const ReopenedScope body(graph, loop_.scope);
    reduce_to_rows(penalty);
    const Expr& sums = penalty.value.train();
    if (loop_.lengths.defined() && (sums.rank() == 0 || sums.shape(0) != loop_.lengths.shape(0))) {
      fail(label, ": ", penalty_label(penalty.layer), " has no row for each example, so padding would count; ",
           "give it as [batch, ...], and its mean is taken");
    }
    Collected& collected = collected_.emplace_back(Collected{.penalty = i});
    collected.sums.train = collected.sums.test = add_output(sums);
    if (sides_differ(penalty.value)) collected.sums.test = add_output(penalty.value.test());
    twins.outputs.push_back(collected.sums);
    if (penalty.count.defined()) collected.counts = add_output(penalty.count);
  }
}

void LoopPenalties::pass_on(const TwinResults& results) const {
  for (const Collected& collected : collected_) {
    Penalty& penalty = LayerValues::of(graph_).penalties[collected.penalty];
    // A finished row's outputs are zero.
    penalty.value = sum(NeuralVariable(results.stacks[collected.sums.train], results.stacks[collected.sums.test]), {0});
    penalty.scope = loop_.scope->parent;
    const Expr& sums = penalty.value.train();
    if (collected.counts) {
      penalty.count = sum(results.stacks[*collected.counts], {0});
      continue;
    }
    penalty.count = number_of(results.stacks[collected.sums.train].shape(0), sums);
    if (loop_.lengths.defined())
      penalty.count = minimum(penalty.count, expand_dims(cast(loop_.lengths, sums.dtype()), 1));
    penalty.count = broadcast_to(penalty.count, sums.shape());
  }
}

Expr PenaltyTerm::mean() const { return sum / maximum(count, 1); }

std::vector<PenaltyTerm> penalty_terms(Graph& graph) {
  std::vector<PenaltyTerm> terms;
  for (Penalty penalty : LayerValues::of(graph).penalties) {
    if (penalty.scope != root_scope(graph)) {
      fail(penalty_label(penalty.layer), " cannot leave '", penalty.scope->name,
           "'; add it in a loop's body, and take the total after that loop");
    }
    penalty.value = NeuralVariable(penalty.value.train(), penalty.value.train(), penalty.value.lengths());
    if (has_lengths(penalty.value)) reduce_to_rows(penalty);
    const Expr& value = penalty.value.train();
    terms.push_back(
        {sum(value), penalty.count.defined() ? sum(penalty.count) : number_of(element_count(value.shape()), value)});
  }
  return terms;
}

Expr total_penalty(Graph& graph) {
  Expr total;
  for (const PenaltyTerm& term : penalty_terms(graph))
    total = total.defined() ? total + cast(term.mean(), total.dtype()) : term.mean();
  return total.defined() ? total : graph.zeros(float32, {});
}

}  // namespace gyre
