#include "runtime/cpu/rows/team_calls.hpp"

#include <algorithm>

#include "runtime/cpu/parallel.hpp"

namespace gyre::cpu {
namespace {

void run_tiles(const RowCalls& calls, std::span<const RowCalls::Stage> stages, std::int64_t begin, std::int64_t end) {
  for (const RowCalls::Stage& stage : stages) {
    for (std::int64_t cursor = begin; cursor < end; cursor += stage.tile_rows)
      calls.run(stage.calls, cursor, std::min(stage.tile_rows, end - cursor));
  }
}

}  // namespace

TeamCalls::TeamCalls(const RowPlan& plan, const RowLayout& layout, Context& context, int part)
    : layout_(layout), context_(context), part_(part) {
  for (int member = 0; member < layout.grid.team; ++member) members_.emplace_back(plan, layout, context, part, member);
}

void TeamCalls::prepare(int first_scratch, const RowMap& chunk) {
  float* shared = nullptr;
  for (int member = 0; member < layout_.grid.team; ++member) {
    const std::int64_t floats = member > 0   ? layout_.memory_of_member
                                : part_ == 0 ? layout_.memory_of_first
                                             : layout_.memory;
    float* own =
        context_.scratch_for(first_scratch + part_ * layout_.grid.team + member, std::max<std::int64_t>(1, floats));
    if (member == 0) shared = own;
    members_[static_cast<std::size_t>(member)].bind({own, shared, &chunk});
  }
}

void TeamCalls::run_phase(RowPhase phase, std::int64_t rows) const {
  const std::span<const RowCalls::Stage> stages = leader().stages();
  const int team = phase == RowPhase::before || phase == RowPhase::after ? layout_.grid.team : 1;
  const auto is_by_rows = [&](std::size_t i) {
    return i < stages.size() && stages[i].phase == phase && (team == 1 || !stages[i].calls[0].is_split);
  };
  for (std::size_t first = 0, end = 0; first < stages.size(); first = std::max(end, first + 1)) {
    for (end = first; is_by_rows(end);) ++end;
    if (end == first) {
      if (stages[first].phase == phase) run_tiles(leader(), stages.subspan(first, 1), 0, rows);
      continue;
    }
    const int threads = team == 1 ? 1 : static_cast<int>(std::clamp<std::int64_t>(rows, 1, team));
    in_parallel(threads, [&](int member) {
      const RowCalls& calls = members_[static_cast<std::size_t>(member)];
      run_tiles(calls, calls.stages().subspan(first, end - first), rows * member / threads,
                rows * (member + 1) / threads);
    });
  }
}

void TeamCalls::run_step(std::size_t stage, std::int64_t cursor, std::int64_t rows) const {
  const std::span<const Call> all = leader().stages()[stage].calls;
  // A member keeps its rows of the states, so those whose rows are all finished have nothing to do.
  int threads = layout_.step_threads;
  while (threads > 1 && layout_.first_step_row(threads - 1) >= rows) --threads;
  for (std::size_t first = 0, end = 0; first < all.size(); first = std::max(end, first + 1)) {
    for (end = first; end < all.size() && !all[end].is_split;) ++end;
    if (end == first) {
      leader().run(all.subspan(first, 1), cursor, rows);
      continue;
    }
    in_parallel(threads, [&](int member) {
      const RowCalls& calls = members_[static_cast<std::size_t>(member)];
      const std::int64_t begin = layout_.first_step_row(member);
      calls.run(calls.stages()[stage].calls.subspan(first, end - first), cursor + begin,
                std::min(rows, layout_.first_step_row(member + 1)) - begin);
    });
  }
}

}  // namespace gyre::cpu
