#pragma once

#include <unordered_set>

#include "model/model_copier.hpp"

namespace gyre {

/// Copies a model, and can give lengths to one whose data had only full rows, as running text and windows do.
class ShortRowCopier : public ModelCopier {
 public:
  ShortRowCopier(const SavedModel& model, Graph& graph) : ModelCopier(model, graph), model_(model) {}

  /// Before any copy. From now on, each loop over the steps ends at `lengths`, provided that this is proved to give
  /// each row what it would get alone: in the outputs, and with `stream` in the state. Says whether it is.
  bool end_loops_at(const Expr& lengths, bool stream);

 private:
  std::vector<Expr> visit(const Node& node) override;

  const SavedModel& model_;
  std::unordered_set<const Node*> loops_;
  Expr lengths_;
};

}  // namespace gyre
