#include "core/graph/node.hpp"

#include <algorithm>
#include <memory_resource>
#include <unordered_set>

#include "core/graph/dry_run.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

void require_visible_in(const GraphState& graph, const Scope* scope, const Expr& x, std::string_view what) {
  if (!x.defined()) fail(what, ": a value is undefined; give it one before it is used");
  if (x.node()->graph != &graph) fail(what, ": the value ", x, " belongs to another graph");
  const Scope* home = x.node()->scope;
  while (scope->depth > home->depth) scope = scope->parent;
  if (scope != home) {
    fail(what, ": the value ", x, " escaped the body of '", home->name,
         "', where it was made; return it from the body as an output or a carry");
  }
}

const Node& defined_node(const Expr& x) {
  if (!x.defined()) fail("a value is undefined; give it one before it is used");
  return *x.node();
}

}  // namespace

std::string to_string(const Type& type) { return message(type.array ? "array of " : "", type.dtype, type.shape); }

DType Expr::dtype() const { return defined_node(*this).types[static_cast<std::size_t>(output_)].dtype; }

const Shape& Expr::shape() const { return defined_node(*this).types[static_cast<std::size_t>(output_)].shape; }

const Dim& Expr::shape(int axis) const {
  return shape()[static_cast<std::size_t>(resolve_axis(axis, rank(), "shape"))];
}

Graph& Expr::graph() const { return *defined_node(*this).graph->owner; }

std::vector<Expr> Node::outputs() const {
  std::vector<Expr> all;
  all.reserve(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) all.push_back(output(static_cast<int>(i)));
  return all;
}

int resolve_axis(int axis, int rank, std::string_view op) {
  if (axis < -rank || axis >= rank) fail(op, ": there is no axis ", axis, " in a value with ", rank, " axes");
  return axis < 0 ? axis + rank : axis;
}

void require_visible(const Graph& graph, const Expr& x, std::string_view what) {
  require_visible_in(GraphState::of(graph), current_scope(graph), x, what);
}

Node GraphState::start_node(const Op& op, std::vector<Expr> operands, Attributes attributes, const Scope* scope) {
  Node node{.op = &op, .operands = std::move(operands), .attributes = std::move(attributes)};
  node.graph = this;
  node.scope = scope;
  node.layer = layer;
  for (const Dim& dim : node.attributes.dims) collect_atoms(dim, node.sizes);
  for (const Expr& operand : node.operands) require_visible_in(*this, scope, operand, op.name);
  for (const Expr& size : node.sizes) require_visible_in(*this, scope, size, op.name);
  return node;
}

Node& GraphState::add(Node node) {
  for (const Type& type : node.types) {
    if (static_cast<int>(type.shape.size()) + (type.array ? 1 : 0) > max_rank) {
      fail(node.op->name, ": the result ", to_string(type), " has more than ", max_rank, " axes");
    }
    for (const Dim& dim : type.shape) {
      if (dim.is_constant() && dim.value() < 0) fail(node.op->name, ": the shape ", type.shape, " has a negative size");
    }
  }
  if (dry_run != nullptr) dry_run->count_node();
  node.id = static_cast<std::int64_t>(nodes.size());
  return nodes.emplace_back(std::move(node));
}

Node& make_node(Graph& graph, const Op& op, std::vector<Expr> operands, Attributes attributes) {
  GraphState& state = GraphState::of(graph);
  if (op.infer == nullptr) fail("a ", op.name, " node cannot be made from operands and attributes alone");
  if (op.arity >= 0 && static_cast<int>(operands.size()) != op.arity) {
    fail(op.name, ": takes ", op.arity, " operands, but got ", operands.size());
  }
  if (&op == &op::symbol) {
    if (const auto known = state.symbols.find(attributes.text); known != state.symbols.end())
      return *known->second.node();
  }
  const bool leaf = op.evaluate == nullptr;
  Node node =
      state.start_node(op, std::move(operands), std::move(attributes), leaf ? root_scope(graph) : state.current);
  for (const Expr& operand : node.operands) {
    if (type_of(operand).array && !op.name.starts_with("array_")) {
      fail(op.name, ": an operand is an ", operand, "; read from it or stack it first");
    }
  }
  node.types = {op.infer(node)};
  Node& added = state.add(std::move(node));
  if (&op == &op::symbol) state.symbols[added.attributes.text] = added.output();
  return added;
}

Expr apply(const Op& op, std::vector<Expr> operands, Attributes attributes) {
  if (operands.empty() || !operands[0].defined())
    fail(op.name, ": a value is undefined; give it one before it is used");
  Graph& graph = operands[0].graph();
  return make_node(graph, op, std::move(operands), std::move(attributes)).output();
}

std::vector<Node*> nodes_needed(std::span<const Expr> results, const Scope* scope) {
  std::vector<Node*> found;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<const Node*> seen(&memory);
  const auto reach = [&](const Expr& x) {
    if (x.node()->scope == scope && seen.insert(x.node()).second) found.push_back(x.node());
  };
  for (const Expr& result : results) reach(result);
  for (std::size_t next = 0; next < found.size();) {
    const Node& node = *found[next++];
    for (const Expr& operand : node.operands) reach(operand);
    for (const Expr& size : node.sizes) reach(size);
  }
  std::ranges::sort(found, {}, &Node::id);
  return found;
}

LayerLabel::LayerLabel(Graph& graph, std::string_view layer) : graph_(GraphState::of(graph)), outer_(graph_.layer) {
  if (layer != outer_) graph_.layer = *graph_.layer_names.emplace(layer).first;
}

LayerLabel::~LayerLabel() { graph_.layer = outer_; }

}  // namespace gyre
