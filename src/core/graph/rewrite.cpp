#include "core/graph/rewrite.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rows.hpp"
#include "core/messages/message.hpp"
#include "core/ops/support.hpp"

namespace gyre {

void Rewriter::bind(const Expr& from, const Expr& to) {
  if (map_.insert_or_assign(from, to).second) bound_in_[from.node()->scope].push_back(from);
}

Expr Rewriter::operator()(const Expr& x) const {
  const auto found = map_.find(x);
  return found == map_.end() ? x : found->second;
}

std::vector<Expr> Rewriter::operator()(std::span<const Expr> xs) const {
  std::vector<Expr> mapped;
  mapped.reserve(xs.size());
  for (const Expr& x : xs) mapped.push_back((*this)(x));
  return mapped;
}

Dim Rewriter::operator()(const Dim& dim) const {
  return DimTerms::evaluate(dim, [&](const Expr& atom) { return Dim::of((*this)(atom)); });
}

Type Rewriter::operator()(const Type& type) const {
  Type mapped = type;
  for (Dim& dim : mapped.shape) dim = (*this)(dim);
  return mapped;
}

std::vector<Expr> Rewriter::run(std::span<const Expr> results, const Scope* scope) {
  std::vector<const Node*> pending;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<const Node*> seen(&memory);
  const auto reach = [&](std::span<const Expr> values) {
    for (const Expr& x : values) {
      // A pass may add a constant to the source graph after that graph's root has been visited.
      const bool is_foreign_constant = made_by(x, op::constant) && &x.graph() != &target_;
      if ((x.node()->scope == scope || is_foreign_constant) && !is_bound(x) && seen.insert(x.node()).second)
        pending.push_back(x.node());
    }
  };
  reach(results);
  for (std::size_t next = 0; next < pending.size();) {
    const Node& node = *pending[next++];
    reach(needs(node));
    reach(node.sizes);
  }
  std::ranges::sort(pending, {}, &Node::id);
  for (const Node* node : pending) replace(*node);
  return (*this)(results);
}

void Rewriter::replace(const Node& node) {
  const std::vector<Expr> outputs = node.outputs();
  if (std::ranges::all_of(outputs, [&](const Expr& output) { return is_bound(output); })) return;
  const LayerLabel label(target_, node.layer);
  const std::vector<Expr> replacements = visit(node);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (replacements[i].defined() && !is_bound(outputs[i])) bind(outputs[i], replacements[i]);
  }
}

Attributes Rewriter::attributes_of(const Node& node) const {
  Attributes attributes = node.attributes;
  for (Dim& dim : attributes.dims) dim = (*this)(dim);
  return attributes;
}

Loop Rewriter::start_body(const Loop& loop, const OpenScope& scope) {
  const auto renew = [&](Expr& parameter, const Type& type) {
    const Expr fresh = make_parameter(target_, type);
    // A carry that never changes may have been hoisted, and then the body keeps using its initial value.
    if (!is_bound(parameter)) bind(parameter, fresh);
    parameter = fresh;
  };
  Loop copy = loop;
  copy.scope = scope.scope();
  bind(loop.scope->index, scope.index());
  if (loop.steps) copy.steps = (*this)(*loop.steps);
  copy.lengths = (*this)(loop.lengths);
  copy.enter = (*this)(loop.enter);
  if (loop.active.defined()) renew(copy.active, {boolean, copy.lengths.shape()});
  for (Loop::Carry& carry : copy.carries) {
    carry.initial = (*this)(carry.initial);
    renew(carry.parameter, type_of(carry.initial));
  }
  for (Loop::Sequence& sequence : copy.sequences) {
    sequence.source = (*this)(sequence.source);
    const Shape& shape = sequence.source.shape();
    renew(sequence.parameter, {sequence.source.dtype(), Shape(shape.begin() + 1, shape.end())});
  }
  return copy;
}

void Rewriter::finish_body(const Loop& loop, Loop& copy) {
  run(copy.results(), loop.scope);
  for (Loop::Carry& carry : copy.carries) carry.next = (*this)(carry.next);
  for (Loop::Output& output : copy.outputs) output.value = (*this)(output.value);
  copy.proceed = (*this)(copy.proceed);
  // The same body may be copied again, by a second run over the scope around it.
  forget(loop.scope);
}

void Rewriter::forget(const Scope* scope) {
  const auto found = bound_in_.find(scope);
  if (found == bound_in_.end()) return;
  for (const Expr& x : found->second) map_.erase(x);
  bound_in_.erase(found);
}

std::vector<Expr> Rewriter::copy(const Node& node) {
  if (node.op == &op::parameter) fail("the body of '", node.scope->name, "' has a parameter that nothing stands for");
  if (node.op == &op::loop) {
    const Loop& loop = loop_of(node);
    OpenScope scope(target_, loop.name);
    Loop fresh = start_body(loop, scope);
    finish_body(loop, fresh);
    scope.close();
    return make_loop(target_, std::move(fresh)).outputs();
  }
  if (node.op == &op::custom_gradient) return copy_custom_gradient(node);
  const Attributes attributes = attributes_of(node);
  // Through the arithmetic of sizes, which folds constants and reuses an equal size.
  const Shape& dims = attributes.dims;
  if (node.op == &op::size_value) return {target_.value_of(dims[0])};
  if (node.op == &op::size_larger) return {target_.value_of(maximum(dims[0], dims[1]))};
  if (node.op == &op::size_smaller) return {target_.value_of(minimum(dims[0], dims[1]))};
  if (node.op == &op::size_floor_divide && dims[1] != 0) return {target_.value_of(dims[0] / dims[1])};
  return {make_node(target_, *node.op, (*this)(node.operands), attributes).output()};
}

std::vector<Expr> Rewriter::copy_custom_gradient(const Node& node) {
  const GradientBody& body = *node.attributes.gradient;
  const std::vector<Expr> operands = (*this)(node.operands);
  const auto first_value = operands.begin() + std::ssize(body.input_gradients);
  const std::vector<Expr> values(first_value, first_value + std::ssize(body.outputs));
  OpenScope scope(target_, body.scope->name);
  GradientBody fresh{.scope = scope.scope()};
  bind(body.scope->index, scope.index());
  for (std::size_t i = 0; i < values.size(); ++i) {
    bind(body.outputs[i], fresh.outputs.emplace_back(make_parameter(target_, type_of(values[i]))));
    bind(body.output_gradients[i], fresh.output_gradients.emplace_back(make_parameter(target_, type_of(values[i]))));
  }
  for (const Expr& gradient : body.input_gradients) {
    fresh.input_gradients.push_back(gradient.defined() ? run({&gradient, 1}, body.scope)[0] : gradient);
  }
  forget(body.scope);
  scope.close();
  return make_custom_gradient({operands.begin(), first_value}, values, std::move(fresh)).outputs();
}

std::vector<const Node*> invariant_work(const Loop& loop) {
  std::vector<const Node*> work;
  if (loop.branch) return work;
  std::unordered_set<const Node*> invariant;
  for (const Loop::Carry& carry : loop.carries) {
    if (carry.next.is(carry.parameter) && !carry.per_row) invariant.insert(carry.parameter.node());
  }
  const auto is_invariant = [&](const Expr& x) {
    return x.node()->scope != loop.scope || invariant.contains(x.node());
  };
  for (const Node* node : loop.nodes) {
    if (!can_fail(*node) && std::ranges::all_of(node->operands, is_invariant) &&
        std::ranges::all_of(node->sizes, is_invariant)) {
      invariant.insert(node);
      work.push_back(node);
    }
  }
  return work;
}

void Rewriter::hoist_invariant_work(const Loop& loop) {
  if (loop.branch) return;
  for (const Loop::Carry& carry : loop.carries) {
    if (carry.next.is(carry.parameter) && !carry.per_row) bind(carry.parameter, (*this)(carry.initial));
  }
  for (const Node* node : invariant_work(loop)) replace(*node);
}

std::vector<Expr> without_lengths(const Node& node) {
  const Loop& loop = loop_of(node);
  Graph& graph = node.output().graph();
  Expr lengths = loop.lengths;
  if (loop.steps) lengths = check_index(lengths, *loop.steps + 1, message("loop '", loop.name, "': a length"));

  // An inner loop that takes all its steps in the outer loop's active rows, and none in the others, keeps that mask.
  const std::vector<Expr>& choice = loop.lengths.node()->operands;
  const bool is_choice = made_by(loop.lengths, op::select) && loop.steps && loop.steps->is_constant() &&
                         choice[0].shape() == loop.lengths.shape() && is_filled_with(choice[2], 0) &&
                         is_filled_with(choice[1], static_cast<double>(loop.steps->value()));
  const Expr all_or_nothing = is_choice ? choice[0] : Expr();

  Rewriter rewriter(graph);
  OpenScope scope(graph, loop.name);
  Loop copy = rewriter.start_body(loop, scope);
  const Expr active = all_or_nothing.defined() ? all_or_nothing : scope.index() < lengths;
  if (loop.active.defined()) rewriter.bind(loop.active, active);
  const auto mask = [&](const Expr& x, bool per_row) { return per_row ? keep_active_rows(active, x, 0) : x; };
  for (const Loop::Carry& carry : loop.carries) {
    rewriter.bind(carry.parameter, mask(rewriter(carry.parameter), carry.per_row));
  }
  for (const Loop::Sequence& sequence : loop.sequences) {
    rewriter.bind(sequence.parameter, mask(rewriter(sequence.parameter), sequence.per_row));
  }
  rewriter.finish_body(loop, copy);
  for (Loop::Carry& carry : copy.carries) {
    if (carry.per_row) carry.next = select(along_axis(active, carry.next.rank(), 0), carry.next, carry.parameter);
  }
  for (Loop::Output& output : copy.outputs) output.value = mask(output.value, output.per_row);
  copy.lengths = copy.active = {};
  scope.close();
  return make_loop(graph, std::move(copy)).outputs();
}

}  // namespace gyre
