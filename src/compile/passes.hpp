#pragma once

#include "compile/program.hpp"
#include "core/graph/rewrite.hpp"
#include "gyre/compile/passes.hpp"

// The passes from graph to graph. Each builds a new program, and copies only what its results need, so each also
// removes dead code.
namespace gyre {

struct RowInstruction;

/// What a back end can do beyond plain row programs.
struct Target {
  /// Whether it runs checkpoints, recomputation and groups, which keep large states in a processor's caches.
  bool blocks_for_caches = false;
  /// If it generates code for regions: whether one may hold this map, or be this product.
  bool (*fuses)(const RowInstruction& instruction) = nullptr;
  /// Whether it can run independent loops at the same time.
  bool overlaps_loops = false;
};

constexpr std::int64_t max_unrolled_steps = 32;

/// Runs the three passes below until they have nothing left to do. Exporters start from its result.
Program simplify(Program program);
/// Folds constants, shares equal values, applies identities, and moves invariant work out of loops.
Program simplify_values(const Program& program);
/// Merges loops that compute the same carries. Says whether it found any.
bool merge_loops(Program& program);
/// Drops what nothing reads of each loop, and what it reads or gives twice. Says whether another round could do more.
bool tidy_loops(Program& program);

/// Gives recurrences that have a product between them loops of their own.
Program split_recurrences(const Program& program);
/// Splits products and regroups sums in loops, so that as much as possible needs no carry.
Program split_for_hoisting(const Program& program);
/// Joins products in a loop that share an operand or are added up.
Program merge_products(const Program& program);
/// Multiplies small embedding tables by a loop's weights before the look-up. Says whether it found any.
bool multiply_small_tables(Program& program);
/// Writes out the steps of short inner loops, so that the loop around them can be a row program. Says whether it found
/// any.
bool unroll_inner_loops(Program& program);
/// Makes every loop either fit for a row program, by loop fission if need be, or free of lengths.
Program prepare_row_loops(const Program& program, const Passes& passes);
/// Moves the products that need no state, or feed none, out of the loops that will run step by step.
Program hoist_from_slow_loops(const Program& program, const Passes& passes);
/// Fills in `Program::recomputed`.
Program recompute_large_states(Program program);

/// Runs all the passes above that `passes` switches on.
Program optimise(Program program, const Passes& passes, const Target& target);

/// The program as a `Pass` rewrites it into a new graph.
template <class Pass, class... Arguments>
Program rewrite_program(const Program& program, Arguments&&... arguments) {
  Program result;
  result.updated = program.updated;
  Pass pass(result.graph, std::forward<Arguments>(arguments)...);
  result.inputs = pass.run(program.inputs, root_scope(program.graph));
  result.results = pass.run(program.results, root_scope(program.graph));
  return result;
}

}  // namespace gyre
