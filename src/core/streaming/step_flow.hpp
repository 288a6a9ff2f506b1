#pragma once

#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/loops/loop.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {

/// Decides from a model's graph whether it can run in chunks, by following the axis of the steps through each op.
///
/// An op may treat each step by itself, or be a forward loop over the steps, whose carries can be kept from one chunk
/// to the next. Anything else relates steps, such as a shift, a mean over the steps or a reverse loop. That is allowed
/// only where a layer brings in state of its own (`Layer::carried`), as a causal convolution does; such a layer can
/// only be tested by its numbers.
class StepFlow {
 public:
  struct Output {
    Expr value;
    bool per_step = true;
    /// May be undefined.
    Expr lengths;
  };

  StepFlow(const Signature& signature, const std::vector<Output>& outputs);

  /// The first node that keeps the outputs from being computed in chunks. Null if there is none.
  const Node* obstacle() const { return obstacle_; }

  /// The first node that relates steps with a layer's own state, which the graph cannot vouch for. May be null.
  const Node* trusted() const { return trusted_; }

  /// The loops over the steps that would start anew in each chunk, unless `LoopCarrier` mends them.
  const std::vector<const Node*>& restarting_loops() const { return restarting_; }
  /// Whether `x` is the same in every chunk.
  bool is_constant(const Expr& x) const { return at(x).kind == Kind::constant; }

 private:
  enum class Kind : std::uint8_t {
    /// Depends on no step, and not on their number.
    constant,
    /// Depends on carried state, and on nothing of this chunk.
    state,
    /// Has an axis of steps, and each depends on the sequence up to that step.
    per_step,
    /// Depends on the sequence up to the end of this chunk, as a loop's last carry does.
    summary,
    /// Relates steps within a layer that has state of its own.
    by_hand,
    /// Depends on where the chunks are cut.
    mixed
  };
  struct Flow {
    Kind kind = Kind::constant;
    /// For `state` and `by_hand`, the carried variable. For `summary` and `mixed`, the node where that began.
    const Node* source = nullptr;
    /// For `per_step`. A reshape may merge the steps with other axes; `outer` is the size of those before them.
    int axis = 0;
    Dim outer = 1;
  };

  Flow at(const Expr& x) const;
  /// `x` as a node of `layer` sees it.
  Flow seen_from(std::string_view layer, const Expr& x) const;
  bool is_steps(const Dim& size) const;
  bool varies(const Dim& size) const;
  bool is_lengths(const Expr& x) const;
  bool is_padding_mask(const Node& node) const;
  Flow with_step_axis(const Node& node, int axis, const Dim& outer) const;

  void follow(const Node& node);
  Flow of_leaf(const Node& node) const;
  Flow of_op(const Node& node) const;
  Flow of_reshape(const Node& node, const Flow& operand) const;
  void follow_loop_over_steps(const Node& node);
  void follow_other_loop(const Node& node);
  void trust_own_state(const Node& node);

  std::vector<Dim> steps_;
  std::set<std::string> lengths_;
  /// The carried variables that are combined with a chunk's values other than as a history or a loop's start.
  std::vector<const Node*> handled_by_hand_;
  std::unordered_map<Expr, Flow> flows_;
  std::vector<const Node*> restarting_;
  const Node* obstacle_ = nullptr;
  const Node* trusted_ = nullptr;
};

/// Whether the body's results depend on the position of the step, apart from its random draws.
bool uses_position(const Loop& loop);

}  // namespace gyre
