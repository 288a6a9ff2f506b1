#include "cuda/rows/hazards.hpp"

#include <algorithm>

namespace gyre::cuda {
namespace {

bool ends_before(const RowView& a, const RowView& b) {
  const Dim gap = b.offset - (a.offset + (a.height - 1) * a.line_stride + a.width);
  return gap.is_constant() && gap.value() >= 0;
}

}  // namespace

bool Hazards::conflict(const Access& a, const Access& b) const {
  const RowView& x = a.view;
  const RowView& y = b.view;
  if (x.buffer != y.buffer || (!a.writes && !b.writes) || ends_before(x, y) || ends_before(y, x)) return false;
  const Dim shift = x.offset - y.offset;
  if (!a.is_own || !b.is_own || a.spread != b.spread || !shift.is_constant()) return true;
  if (a.spread == Spread::units) return shift.value() % unit_ != 0;
  return shift != 0 || x.height != y.height || x.width != y.width || (x.height != 1 && x.line_stride != y.line_stride);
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
