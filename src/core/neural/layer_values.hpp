#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/loops/sides.hpp"
#include "core/neural/penalty_term.hpp"
#include "gyre/core/layer_values.hpp"

// How the values of `name_value` and `add_penalty` leave the loops that they were made in.
//
// A penalty needs a gradient, so it becomes an output of its loop when that is built (penalties.cpp). A named value
// must cost nothing, so its loop is built without it, and the traced body is kept. `named_values` builds a second loop
// from that body, which only the named values use (named_values.cpp).
namespace gyre {

/// What the layers of a graph have given so far, in order.
struct LayerValues {
  struct Named {
    std::string name;
    /// From `Layer::set_scope`.
    std::string suffix;
    const Scope* scope = nullptr;
    NeuralVariable value;
    /// A layer's output gives way to a value that was given the same name.
    bool is_output = false;
    /// Above 1 where a layer made several consecutive rows of each example.
    std::int64_t rows_per_example = 1;
  };
  struct Penalty {
    std::string layer;
    const Scope* scope = nullptr;
    /// As it was given, until its loop is built: code that rewrites a traced step must rewrite this too. After that,
    /// sums over the steps.
    NeuralVariable value;
    /// The number of steps in each of those sums. Undefined before.
    Expr count;
  };

  static LayerValues& of(const Graph& graph);

  std::vector<Named> named;
  std::vector<Penalty> penalties;
  /// For each scope around a named value, its loop, once that has been traced.
  std::map<const Scope*, std::optional<TwinRecurrence>> loops;
};

/// A layer's present call.
struct LayerCall {
  std::string name;
  std::string suffix;
  /// Empty outside a call, and within a loop that the call began.
  std::vector<NeuralVariable> inputs;

  static LayerCall of(const Layer& layer);
  /// `value`, with the lengths of an input whose steps it kept, as `compute_tensor` does not see them.
  NeuralVariable with_input_lengths(const NeuralVariable& value) const;
};

/// Gives the penalties of a traced body their way out of its loop.
class LoopPenalties {
 public:
  /// Adds outputs to the loop, whose scope must be closed.
  LoopPenalties(Graph& graph, TwinRecurrence& twins, const std::string& label);
  /// Moves the penalties to the scope around the loop. `results` are those of `build_sides`.
  void pass_on(const TwinResults& results) const;

 private:
  struct Collected {
    std::size_t penalty = 0;
    TwinIndices sums;
    std::optional<std::size_t> counts;
  };

  Graph& graph_;
  const Loop& loop_;
  std::vector<Collected> collected_;
};

/// A named value or a layer's output, on the test side and outside all loops.
struct NamedValue {
  std::string name;
  /// `[steps, batch, ...]` if `per_step`, else `[batch, ...]`.
  Expr value;
  bool per_step = false;
  /// Undefined if every row is full.
  Expr lengths;
};

/// Each with a name of its own. Leaves out those that cannot be cut into examples, or that change shape between steps.
std::vector<NamedValue> named_values(Graph& graph, const Dim& batch);

}  // namespace gyre
