#include "cuda/rows/hazards.hpp"

#include <algorithm>

namespace gyre::cuda {
bool Hazards::conflict(const Access& a, const Access& b) const {
  const RowView& x = a.view;
  const RowView& y = b.view;
  if ((!a.writes && !b.writes) || !may_overlap(x, y)) return false;
  const Dim shift = x.offset - y.offset;
  if (!a.is_own || !b.is_own || a.spread != b.spread || !shift.is_constant()) return true;
  if (a.spread == Spread::units) return shift.value() % unit_ != 0;
  return !same_location(x, y);
}

bool Hazards::need_barrier(std::span<const Access> accesses) {
  const bool needed = std::ranges::any_of(accesses, [&](const Access& next) {
    return std::ranges::any_of(pending_, [&](const Access& earlier) { return conflict(earlier, next); });
  });
  if (needed) pending_.clear();
  pending_.insert(pending_.end(), accesses.begin(), accesses.end());
  return needed;
}

}  // namespace gyre::cuda
