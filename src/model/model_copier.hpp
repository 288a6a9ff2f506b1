#pragma once

#include <algorithm>

#include "core/graph/rewrite.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {

/// Copies a model's values into a graph of their own, and leaves the model's untouched.
class ModelCopier : public Rewriter {
 public:
  ModelCopier(const SavedModel& model, Graph& graph) : Rewriter(graph), model_(model) {
    for (const Variable& weight : model.weights) bind(weight.stored(), graph.constant(weight.value()));
  }

  Expr placeholder(const std::string& name) const { return placeholder_named(model_.inputs, name); }

  std::vector<Expr> copy_all(const std::vector<Expr>& values) { return run(values, root_scope(*model_.graph)); }

  Shape shape_of(const Expr& x) {
    copy_all(x.node()->sizes);
    return (*this)(type_of(x)).shape;
  }

  /// Makes an input that stands for a leaf.
  Expr replace_by_input(const Expr& leaf, const std::string& name) {
    const Shape shape = shape_of(leaf);
    bind(leaf, target().input(name, leaf.dtype(), {shape.begin(), shape.end()}));
    return (*this)(leaf);
  }

 private:
  const SavedModel& model_;
};

}  // namespace gyre
