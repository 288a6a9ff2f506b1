#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/loops/recurrence.hpp"

namespace gyre {

/// The indices of a leaf's train and test tensors among the carries, sequences or outputs. A plain `Expr` has one for
/// both.
struct TwinIndices {
  std::size_t train = 0;
  std::size_t test = 0;

  bool twins() const { return train != test; }
};

/// A recurrence that holds the train and the test side of a body at once.
struct TwinRecurrence {
  /// Its `steps`, `enter` and `proceed` are the train side's.
  Recurrence both;
  std::optional<Dim> test_steps;
  Expr test_enter;
  Expr test_proceed;
  std::vector<TwinIndices> carries;
  std::vector<TwinIndices> sequences;
  std::vector<TwinIndices> outputs;
  /// The carries of variables that are written under the test side's key.
  std::vector<std::size_t> test_writes;
};

struct TwinResults {
  /// In the order of `both`.
  std::vector<Expr> finals;
  std::vector<Expr> stacks;
  Expr train_taken;
  Expr test_taken;
};

/// Builds one loop if the two sides compute the same, and else one for each with only what that side needs.
TwinResults build_sides(Graph& graph, const TwinRecurrence& twins, const std::string& label);

}  // namespace gyre
