// Reorders a schedule so that independent row loops are neighbours. What lies between two of them goes before both if
// it can, and else after both:
//
//   forward loop, its output's block, initial state, backward loop
//   initial state, forward loop, backward loop, its output's block
#include <algorithm>
#include <functional>

#include "compile/schedule.hpp"
#include "core/graph/op.hpp"

namespace gyre {

void gather_independent_loops(std::vector<ScheduleItem>& items) {
  // The loops' results all take memory at once, so only a few are gathered.
  constexpr std::ptrdiff_t max_loops = 8;
  std::unordered_set<Expr> inputs_read;
  // What the latest loops, from `first` to `end`, write; and what is made from that.
  std::unordered_set<Expr> pending;
  auto first = items.begin();
  auto end = first;
  const auto must_wait = [&](const ScheduleItem& item) {
    return std::ranges::any_of(item.reads, [&](const Expr& x) { return pending.contains(x); });
  };
  for (auto item = items.begin(); item != items.end(); ++item) {
    // A caller may give an input late, once all that came before its first reader is done.
    for (const Expr& x : item->reads) {
      if (made_by(x, op::input) && inputs_read.insert(x).second) first = end;
    }
    const bool waits = must_wait(*item);
    if (!item->rows || item->rows->loop == nullptr) {
      if (waits) pending.insert(item->writes.begin(), item->writes.end());
      continue;
    }
    if (waits || first == end || end - first == max_loops) {
      pending = {item->writes.begin(), item->writes.end()};
      first = item;
      end = item + 1;
      continue;
    }
    item->is_beside_previous = true;
    const auto waiting = std::stable_partition(end, item, std::not_fn(must_wait));
    pending.insert(item->writes.begin(), item->writes.end());
    first = std::rotate(first, end, waiting);
    std::rotate(waiting, item, item + 1);
    end = waiting + 1;
  }
}

}  // namespace gyre
