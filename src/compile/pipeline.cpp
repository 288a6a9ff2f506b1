// The order of the graph passes. `make_schedule` takes their result, and runs the passes on row programs.
#include <algorithm>

#include "compile/passes.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

bool has_loops(const Program& program) {
  return std::ranges::any_of(nodes_needed(program.results, root_scope(program.graph)),
                             [](const Node* node) { return node->op == &op::loop; });
}

}  // namespace

Program simplify(Program program) {
  program = simplify_values(program);
  if (!has_loops(program)) return program;
  // Merging two loops brings the loops inside them side by side, for the next round.
  while (merge_loops(program)) program = simplify_values(program);
  for (bool more = true; more;) {
    more = tidy_loops(program);
    program = simplify_values(program);
  }
  return program;
}

Program optimise(Program program, const Passes& passes, const Target& target) {
  if (passes.simplify) program = simplify(std::move(program));
  if (!has_loops(program)) return program;
  const auto clean = [&](Program rewritten) {
    return passes.simplify ? simplify_values(rewritten) : std::move(rewritten);
  };
  if (passes.fuse && unroll_inner_loops(program) && passes.simplify) program = simplify(std::move(program));
  program = prepare_row_loops(program, passes);
  if (passes.hoist) program = clean(split_for_hoisting(passes.fuse ? split_recurrences(program) : std::move(program)));
  if (passes.merge_products) program = clean(merge_products(program));
  if (passes.hoist && target.blocks_for_caches && multiply_small_tables(program) && passes.simplify)
    program = simplify(std::move(program));
  if (!passes.fuse) return program;
  // Rewriting may, rarely, have made a loop unfit again, and the loops that are split off are new.
  program = prepare_row_loops(hoist_from_slow_loops(program, passes), passes);
  return target.blocks_for_caches && passes.plan_memory ? recompute_large_states(std::move(program))
                                                        : std::move(program);
}

}  // namespace gyre
