#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gyre/core/neural_variable.hpp"

namespace gyre {

/// For `scan`, `map` and the folds.
struct ScanOptions {
  /// Shown in errors, printed graphs and profiles.
  std::string name{};
  /// The number of steps. Needed when there is neither a sequence nor `LoopStep::until`; sequences must have this
  /// length.
  std::optional<Dim> steps{};
  /// Runs from the last position to the first. Outputs keep their positions.
  bool reverse = false;
  /// Puts the initial carry among the collected ones: first, or last in reverse.
  bool inclusive = false;
  /// Integers `[batch]`; by default, those of the sequences. A finished row keeps its carry and outputs zero, and in
  /// reverse each row starts at its own end. All that the body takes and returns must be scalars, arrays, or have the
  /// batch as first axis.
  Expr lengths{};
  /// Lets the gradient flow through only this many steps, the last to run in each row.
  std::optional<std::int64_t> truncate_gradient{};
  /// The gradient runs the loop again in pieces, so that memory grows as the square root of the length.
  bool checkpoint = false;
  /// The collection for the body's writes to variables; by default, that of the loop around it, else "training".
  std::string updates_key{};
  /// If set, receives those writes, which then join no collection.
  Updates* return_updates = nullptr;
};

struct WhileOptions {
  std::string name{};
  /// The loop ends after this many steps even if its condition still holds.
  std::optional<Dim> max_steps{};
  /// These four are as in `ScanOptions`.
  std::optional<std::int64_t> truncate_gradient{};
  bool checkpoint = false;
  std::string updates_key{};
  Updates* return_updates = nullptr;
};

/// What a body may take, by reference, as its last parameter.
class LoopStep {
 public:
  LoopStep(const LoopStep&) = delete;
  LoopStep& operator=(const LoopStep&) = delete;

  /// The position in the sequences, an int64 scalar. It counts down in reverse.
  const Expr& index() const { return index_; }
  /// Booleans `[batch]`: the rows that take part in this step. Undefined without lengths.
  const Expr& active() const { return active_; }

  /// Makes this step the last if a boolean scalar holds. The step is kept, and outputs have the length that was run.
  void until(const NeuralVariable& condition);
  void until(const Expr& condition) { until(NeuralVariable(condition)); }

 private:
  friend class TracedStep;

  LoopStep(const Expr& index, const Expr& active) : index_(index), active_(active) {}

  Expr index_;
  Expr active_;
  NeuralVariable stop_;
};

/// `LoopStep::active` of the nearest loop with lengths around the code that is being built. Undefined if there is none.
Expr active_rows(const Graph& graph);

/// What a `scan`'s body returns to collect something other than its carry.
template <class Carry, class Output>
struct Emit {
  Carry carry;
  Output output;
};
template <class Carry, class Output>
Emit(Carry, Output) -> Emit<Carry, Output>;

template <class Carry, class Outputs>
struct Scanned {
  /// After the last step.
  Carry carry;
  /// Each leaf is `[steps, ...]`.
  Outputs outputs;
};

/// In the place of an initial carry, feeds several earlier values back. The body gets a vector with one for each
/// offset, and returns the one new value. Offsets are negative: -1 is the step before. `initial` stacks as many values
/// as the furthest offset needs, oldest first, and so does the final carry.
template <class Value>
struct OutputTaps {
  Value initial;
  std::vector<std::int64_t> offsets;
};
template <class Value>
OutputTaps(Value, std::vector<std::int64_t>) -> OutputTaps<Value>;

/// One sequence for each offset, over the positions t for which t and all t + offset exist.
std::vector<Expr> sequence_taps(const Expr& sequence, const std::vector<std::int64_t>& offsets);
std::vector<NeuralVariable> sequence_taps(const NeuralVariable& sequence, const std::vector<std::int64_t>& offsets);

}  // namespace gyre
