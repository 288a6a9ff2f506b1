#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/graph.hpp"

namespace gyre {

struct Loop;
struct GradientBody;
struct Op;
struct Scope;

constexpr int max_rank = 8;

struct Type {
  DType dtype = float32;
  Shape shape;
  /// An endless array of elements of this shape, zero wherever nothing was written. Only array ops, carries and
  /// captures take one. At run time it is a tensor with one more axis, which covers all that was written.
  bool array = false;

  friend bool operator==(const Type&, const Type&) = default;
};

std::string to_string(const Type& type);

/// One layout for all ops, so that copying, comparing, printing and saving a node need no code per op.
struct Attributes {
  std::vector<std::int64_t> ints;
  Shape dims;
  DType dtype = float32;
  std::string text;
  Tensor tensor;
  Variable variable;
  std::shared_ptr<const Loop> loop;
  std::shared_ptr<const GradientBody> gradient;
};

/// Never changes once it is built.
struct Node {
  const Op* op = nullptr;
  std::vector<Expr> operands;
  Attributes attributes;
  std::vector<Type> types;
  /// Values that are needed beside the operands: the run-time sizes in `attributes.dims`.
  std::vector<Expr> sizes;

  GraphState* graph = nullptr;
  /// The body that computes it. Leaves other than parameters are in the root scope.
  const Scope* scope = nullptr;
  /// Grows in order of creation, so a node's id is above those of all that it needs.
  std::int64_t id = 0;
  /// The layer that built it, for errors and profiles.
  std::string_view layer;

  Expr output(int index = 0) const { return {const_cast<Node*>(this), index}; }
  std::vector<Expr> outputs() const;
};

inline const Type& type_of(const Expr& x) { return x.node()->types[static_cast<std::size_t>(x.output())]; }
inline bool made_by(const Expr& x, const Op& op) { return x.node()->op == &op; }

/// Adds a node to the graph's current scope, after the op's shape rule has accepted it. Ops with a body have makers of
/// their own.
Node& make_node(Graph& graph, const Op& op, std::vector<Expr> operands, Attributes attributes = {});
/// For an op with one output and at least one operand.
Expr apply(const Op& op, std::vector<Expr> operands, Attributes attributes = {});

/// The nodes of `scope` that `results` need, each after all that it needs. Values of outer scopes end the walk.
std::vector<Node*> nodes_needed(std::span<const Expr> results, const Scope* scope);

/// The integer scalars that a size is a polynomial of, appended to `atoms` unless already there.
void collect_atoms(const Dim& dim, std::vector<Expr>& atoms);

/// Zeros of any type, arrays too.
Expr zeros_of(Graph& graph, const Type& type);
/// `x` as a value of `shape`, checked now where possible and otherwise at run time. `what` starts the error message.
Expr require_shape(const Expr& x, const Shape& shape, const std::string& what);
/// The integers `indices` unchanged; at run time, an error that starts with `what` unless all are in [0, count).
Expr check_index(const Expr& indices, const Dim& count, const std::string& what);
/// An axis in [0, rank), from one that may count from the end.
int resolve_axis(int axis, int rank, std::string_view op);

/// Marks the nodes that are built while it lives as made by `layer`.
class LayerLabel {
 public:
  LayerLabel(Graph& graph, std::string_view layer);
  LayerLabel(const LayerLabel&) = delete;
  LayerLabel& operator=(const LayerLabel&) = delete;
  ~LayerLabel();

 private:
  GraphState& graph_;
  std::string_view outer_;
};

}  // namespace gyre
