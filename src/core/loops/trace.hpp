#pragma once

#include <optional>
#include <string>

#include "core/loops/leaves.hpp"
#include "core/loops/sides.hpp"

namespace gyre {

/// Traces a user's body once, on twin placeholders, and then builds its loops and passes on its writes to variables.
/// The body's scope is open from construction until `close`.
class Trace {
 public:
  /// The options' `steps` and `lengths` must be final.
  Trace(Graph& graph, std::string label, const ScanOptions& options);

  /// These give what the body sees.
  Leaves add_carries(const Leaves& initial);
  Leaves add_sequences(const Leaves& sequences);
  const Expr& index() const { return scope_.index(); }
  const Expr& active() const { return twins_.both.loop.active; }

  /// Gives the values with the carries' exact types.
  Leaves set_next(const Leaves& next);
  void set_outputs(Leaves outputs);
  void set_condition(const NeuralVariable& enter, const NeuralVariable& proceed);
  /// Throws if the leaf's shape depends on a value that is computed in the body.
  void require_outer_shape(const Leaf& leaf) const;
  void close() { scope_.close(); }

  /// After `close`: makes the body a branch that gives `results` if `taken`, and else `otherwise`. Where the body uses
  /// one of `arrays`, which may be undefined, it gets the leaf of `otherwise` at that position.
  void make_branch(const NeuralVariable& taken, const Leaves& results, const Leaves& otherwise,
                   const std::vector<NeuralVariable>& arrays);

  /// Gives the final carries and the stacked outputs.
  detail::FlatStep finish(std::int64_t first_index = 0);

 private:
  bool is_per_row(const Expr& element) const;
  void add_carry(const Leaf& initial, const NeuralVariable& parameter);
  void set_next(std::size_t carry, const NeuralVariable& next);
  /// Makes a carry of each variable that the body writes, and binds the others to their values outside. Gives the
  /// written ones, whose carries follow the leaves'.
  std::vector<VariableUse> thread_variables();
  void pass_on_writes(const std::vector<VariableUse>& written, const std::vector<Expr>& finals) const;
  Expr output_lengths(const TwinResults& results) const;

  Graph& graph_;
  std::string label_;
  Updates* return_updates_;
  OpenScope scope_;
  TwinRecurrence twins_;
  Leaves carries_;
  Leaves outputs_;
};

/// With lengths, `leaf` with their rows as its `axis`, unless it is an array or has no such axis.
void require_rows(Leaf& leaf, int axis, const Expr& lengths, const std::string& label);

}  // namespace gyre
