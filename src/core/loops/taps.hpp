#pragma once

#include <string>
#include <vector>

#include "core/loops/leaves.hpp"

namespace gyre {

/// Turns each of a user's carries that has `OutputTaps` into one plain carry, or slot, for each step that it remembers.
/// The slots are a shift register. With the taps -3 and -1:
///
///     (y3, y2, y1)   becomes   (y2, y1, body(y3, y1))
class CarrySlots {
 public:
  CarrySlots(Leaves initial, std::string label);

  Leaves initial() const;
  /// What the user's body takes.
  Leaves arguments(const Leaves& slots) const;
  /// The slots after a step in which the body gave `returned`.
  Leaves advance(const Leaves& slots, const Leaves& returned) const;
  /// The latest value of each of the user's carries.
  Leaves latest(const Leaves& slots) const;
  /// The user's carries, in the form of the initial ones.
  Leaves finals(const Leaves& slots) const;

 private:
  Leaves carries_;
  std::string label_;
  /// The slots of carry i are from `starts_[i]` up to `starts_[i + 1]`, oldest first.
  std::vector<std::size_t> starts_{0};
};

}  // namespace gyre
