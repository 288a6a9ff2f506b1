#include "gyre/core/grad.hpp"

#include <algorithm>
#include <limits>

#include "core/autodiff/backward.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

void require_differentiable(const Graph& graph, const Expr& x, std::string_view role) {
  require_visible(graph, x, "grad");
  if (!is_floating(x.dtype())) fail("grad: ", role, " is ", x, ", but only floating-point values have gradients");
}

}  // namespace

std::vector<Expr> vjp(const std::vector<Expr>& ys, const std::vector<Expr>& seeds, const std::vector<Expr>& xs) {
  if (ys.size() != seeds.size()) fail("vjp: there are ", ys.size(), " values but ", seeds.size(), " seeds");
  if (xs.empty()) return {};
  Graph& graph = xs[0].graph();
  Subgraph subgraph{.first_id = std::numeric_limits<std::int64_t>::max()};
  for (const Expr& x : xs) {
    require_differentiable(graph, x, "a value to differentiate by");
    subgraph.first_id = std::min(subgraph.first_id, x.node()->id);
  }
  for (std::size_t i = 0; i < ys.size(); ++i) {
    require_differentiable(graph, ys[i], "the value to differentiate");
    require_visible(graph, seeds[i], "vjp");
    if (seeds[i].dtype() != ys[i].dtype()) fail("vjp: the seed ", seeds[i], " is for a value ", ys[i], "; cast it");
  }
  std::vector<Expr> gradients = backpropagate(ys, seeds, xs, subgraph);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_of(graph, type_of(xs[i]));
  }
  return gradients;
}

std::vector<Expr> grad(const Expr& y, const std::vector<Expr>& xs) { return vjp({y}, {ones_like(y)}, xs); }

Expr grad(const Expr& y, const Expr& x) { return grad(y, std::vector<Expr>{x})[0]; }

std::vector<Expr> grad(const Expr& y, const std::vector<Variable>& xs) {
  std::vector<Expr> reads;
  std::vector<std::size_t> owners;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    reads.push_back(xs[i].stored());
    // In a body, a read gives a placeholder that nothing links to the stored value yet.
    for (const Scope* scope = current_scope(y.graph()); scope->parent != nullptr; scope = scope->parent) {
      for (const VariableUse& use : scope->variables) {
        if (use.variable.is(xs[i])) reads.push_back(use.entry);
      }
    }
    owners.resize(reads.size(), i);
  }
  const std::vector<Expr> parts = grad(y, reads);
  std::vector<Expr> gradients(xs.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Expr& accumulator = gradients[owners[i]];
    accumulator = accumulator.defined() ? accumulator + parts[i] : parts[i];
  }
  return gradients;
}

Expr grad(const Expr& y, const Variable& x) { return grad(y, std::vector<Variable>{x})[0]; }

}  // namespace gyre
