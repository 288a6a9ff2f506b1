#include "core/loops/taps.hpp"

#include <algorithm>

#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// Each remembered step is a carry of its own.
constexpr std::int64_t furthest_tap = 10000;

}  // namespace

CarrySlots::CarrySlots(Leaves initial, std::string label) : carries_(std::move(initial)), label_(std::move(label)) {
  for (Leaf& leaf : carries_) {
    std::int64_t depth = 1;
    if (leaf.taps) {
      const std::string what = message(label_, ": ", leaf.path);
      if (leaf.taps->empty() || std::ranges::max(*leaf.taps) >= 0 || std::ranges::min(*leaf.taps) < -furthest_tap) {
        fail(what, " needs at least one tap, each from -", furthest_tap, " to -1; to reach further, use a TensorArray");
      }
      depth = -std::ranges::min(*leaf.taps);
      const std::string remedy = message("stack the ", depth, " earlier values that its taps need, oldest first");
      if (leaf.value.rank() == 0) fail(what, " is a scalar; ", remedy);
      leaf.value = with_size(unpadded(leaf.value), 0, depth, what, remedy);
    }
    starts_.push_back(starts_.back() + static_cast<std::size_t>(depth));
  }
}

Leaves CarrySlots::initial() const {
  Leaves slots;
  for (std::size_t i = 0; i < carries_.size(); ++i) {
    const Leaf& carry = carries_[i];
    for (std::int64_t age = 0; slots.size() < starts_[i + 1]; ++age) {
      slots.push_back(carry.taps ? Leaf{carry.path, carry.value[age], carry.neural} : carry);
    }
  }
  return slots;
}

Leaves CarrySlots::arguments(const Leaves& slots) const {
  Leaves result;
  for (std::size_t i = 0; i < carries_.size(); ++i) {
    for (const std::int64_t tap : carries_[i].taps.value_or(std::vector<std::int64_t>{-1})) {
      result.push_back(slots[starts_[i + 1] - static_cast<std::size_t>(-tap)]);
    }
  }
  return result;
}

Leaves CarrySlots::advance(const Leaves& slots, const Leaves& returned) const {
  require_same_structure(carries_, returned, label_ + ": the body's result",
                         "return the structure of the initial carry");
  Leaves next;
  for (std::size_t i = 0; i < carries_.size(); ++i) {
    for (std::size_t slot = starts_[i] + 1; slot < starts_[i + 1]; ++slot) next.push_back(slots[slot]);
    next.push_back(returned[i]);
  }
  return next;
}

Leaves CarrySlots::latest(const Leaves& slots) const {
  Leaves result;
  for (std::size_t i = 0; i < carries_.size(); ++i) result.push_back(slots[starts_[i + 1] - 1]);
  return result;
}

Leaves CarrySlots::finals(const Leaves& slots) const {
  Leaves result = latest(slots);
  for (std::size_t i = 0; i < carries_.size(); ++i) {
    if (!carries_[i].taps) continue;
    std::vector<NeuralVariable> window;
    for (std::size_t slot = starts_[i]; slot < starts_[i + 1]; ++slot) window.push_back(slots[slot].value);
    result[i].value = stack(window, 0);
  }
  return result;
}

std::vector<NeuralVariable> sequence_taps(const NeuralVariable& sequence, const std::vector<std::int64_t>& offsets) {
  if (offsets.empty()) fail("sequence_taps needs at least one offset");
  if (sequence.rank() == 0) fail("sequence_taps needs a sequence, not ", sequence.train());
  const std::int64_t before = std::max<std::int64_t>(0, -std::ranges::min(offsets));
  const std::int64_t span = before + std::max<std::int64_t>(0, std::ranges::max(offsets));
  const Expr lengths = has_lengths(sequence) ? maximum(sequence.lengths() - span, 0) : Expr();
  const Dim steps = sequence.train().shape(0);
  const Dim count = maximum(steps - span, 0);
  std::vector<NeuralVariable> taps;
  for (const std::int64_t offset : offsets) {
    const Dim begin = minimum(before + offset, steps);
    taps.push_back(slice(sequence.with_lengths({}), 0, begin, begin + count).with_lengths(lengths));
  }
  return taps;
}

std::vector<Expr> sequence_taps(const Expr& sequence, const std::vector<std::int64_t>& offsets) {
  std::vector<Expr> taps;
  for (const NeuralVariable& tap : sequence_taps(NeuralVariable(sequence), offsets)) taps.push_back(tap.train());
  return taps;
}

}  // namespace gyre
