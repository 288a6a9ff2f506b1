#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/graph/scope.hpp"

namespace gyre {

/// The one looping op. Its body uses outer values directly; `make_loop` finds them.
///
/// With `lengths`, row b takes part in step t only if t < lengths[b], in either direction. Otherwise the body sees
/// zeros in that row of each `per_row` carry and sequence, the carry keeps its value, and the output is zero. The rows
/// are the first axis of each `per_row` value as the body sees it.
struct Loop {
  /// State that passes from step to step: the body reads `parameter`, which is `initial` at first and then the last
  /// `next`.
  struct Carry {
    Expr initial;
    Expr parameter;
    Expr next;
    bool per_row = false;
  };
  /// An input of which the body sees one element at each step, as `parameter`.
  struct Sequence {
    /// `[steps, ...]`
    Expr source;
    Expr parameter;
    bool per_row = false;
  };
  /// A value of the body that is stacked over the steps.
  struct Output {
    Expr value;
    bool per_row = false;
  };

  std::string name;
  /// Its `index` is the position in the sequences, so it counts down in a reverse loop.
  const Scope* scope = nullptr;

  /// The number of steps, or with a stop condition their bound. Only a loop with a condition and no sequence may omit
  /// it.
  std::optional<Dim> steps;
  bool reverse = false;
  std::vector<Carry> carries;
  std::vector<Sequence> sequences;
  std::vector<Output> outputs;

  /// Optional integers `[rows]`, each from 0 to `steps`.
  Expr lengths;
  /// With lengths, an optional boolean parameter `[rows]`: which rows take part in this step.
  Expr active;

  /// The stop condition is these two boolean scalars, or neither: whether to take the first step, computed outside, and
  /// whether to take another, computed in the body. Such a loop is not `reverse`.
  Expr enter;
  Expr proceed;

  /// The gradient stores the carries alone and computes each step again.
  bool recompute = false;
  /// A branch of a `cond`: no work may be moved out of it.
  bool branch = false;

  // Set by `make_loop`.
  /// The body's nodes, in order, without its parameters.
  std::vector<Node*> nodes;
  /// The outer values that the body uses.
  std::vector<Expr> invariants;

  bool stops() const { return proceed.defined(); }
  /// The carries' next values, the outputs, and `proceed`.
  std::vector<Expr> results() const;
};

/// The outputs of a loop's node, by group.
struct LoopResults {
  explicit LoopResults(const Node& node);

  std::vector<Expr> finals;
  /// `[steps taken, ...]`, by position.
  std::vector<Expr> stacks;
  /// An int64 scalar.
  Expr steps_taken;
};

/// Checks the loop and adds it to the current scope, which must be the one around the (closed) `loop.scope`. Types must
/// match exactly: see `require_shape`.
Node& make_loop(Graph& graph, Loop loop);

/// The values from outside `scope` that `nodes` use or that are among `results`, each once.
std::vector<Expr> outer_values(std::span<Node* const> nodes, std::span<const Expr> results, const Scope* scope);

/// Whether the shape of `x` holds a size that `body` computes.
bool varies_in_shape(const Expr& x, const Scope* body);

inline const Loop& loop_of(const Node& node) { return *node.attributes.loop; }

/// The rule of a `custom_gradient` node, whose operands are the inputs, the forward values, and what the rule captures.
struct GradientBody {
  const Scope* scope = nullptr;
  /// Parameters.
  std::vector<Expr> outputs;
  std::vector<Expr> output_gradients;
  /// One for each input; undefined for none.
  std::vector<Expr> input_gradients;
};

Node& make_custom_gradient(const std::vector<Expr>& inputs, const std::vector<Expr>& values, GradientBody body);

}  // namespace gyre
