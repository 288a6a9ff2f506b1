#pragma once

#include <unordered_map>
#include <unordered_set>

#include "core/graph/rewrite.hpp"
#include "core/streaming/step_flow.hpp"

namespace gyre {

/// Rewrites values so that their loops over the steps go on from where the call before ended:
///
///     last, ys = scan(f, initial, xs)   becomes   last, ys = scan(f, select(begun, state, initial), xs)
///                                                 state <- last, begun <- 1
///
/// An initial value of zeros needs no `begun`, as new state is zero. A body that reads its position gets a counter.
class LoopCarrier : public Rewriter {
 public:
  enum class Side : std::uint8_t { training, test };

  /// `updates` are the writes that this side makes already.
  LoopCarrier(Graph& graph, const StepFlow& flow, Updates updates, Side side);

  Expr rewritten(const Expr& x);
  /// The given writes, rewritten, and those to the new state. Call it after `rewritten`.
  Updates updates();

 private:
  std::vector<Expr> needs(const Node& node) override;
  std::vector<Expr> visit(const Node& node) override;
  std::vector<Expr> carried_loop(const Node& node);
  bool is_restarted(const Loop::Carry& carry) const;
  /// Makes the state for a carry, and gives the carry's new initial value.
  Expr start_from_state(const Expr& initial, const Expr& last);
  Variable new_state(const Type& type);

  const StepFlow& flow_;
  Side side_;
  Updates given_;
  /// Each new state with its next value, before that is rewritten.
  Updates added_;
  std::unordered_set<const Node*> loops_;
  /// The values that variables pass through when loops write to them, as for running statistics.
  std::unordered_set<Expr> written_;
  /// For loops that were cut up for their gradient. Testing runs each in one piece, in place of its results; training
  /// keeps the pieces, and knows the last value for each of their initial ones.
  std::unordered_map<Expr, Expr> in_one_piece_;
  std::unordered_map<Expr, Expr> last_of_pieces_;
};

/// Whether `LoopCarrier` made this variable, and no layer asked for it.
bool is_loop_state(const Variable& variable);

}  // namespace gyre
