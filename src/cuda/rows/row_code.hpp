#pragma once

#include <map>

#include "cuda/rows/arguments.hpp"
#include "cuda/rows/hazards.hpp"

namespace gyre::cuda {

/// What a team does for one row of a kernel's stage, as pieces of device code. They use the kernel's arguments `p`, and
/// its `row`, `position` among the steps that it takes, `step`, `length`, `lane`, `team` and `team_memory`.
///
/// A value is in registers if every instruction spreads it by units, else in shared memory if it is local and there is
/// room, else in global memory.
struct RowCode {
  struct Limits {
    bool is_persistent = false;
    /// Of shared memory, for this team.
    std::int64_t floats = 0;
    /// For values that live from one step to the next, beside states.
    std::int64_t registers = 0;
  };

  static RowCode of(const StagedRows& staged, const Stage& stage, const Team& team, const Limits& limits);

  Arguments arguments;
  /// The registers that last through all steps, and those of one.
  std::string loop_registers, step_registers;
  /// The work before each product of a persistent kernel, and after the last.
  std::vector<std::string> parts;
  /// What takes the place of `parts` for a finished row.
  std::string clear;

  // Of a persistent kernel.
  std::string before_steps, after_steps;
  /// Loads the next step's values; starts a step with them; prefetches a later step's.
  std::string load_next, take_next, prefetch;

  std::int64_t floats = 0;
  /// No thread depends on another, so loops may be shared among more blocks, by `first_lane` and `all_lanes`.
  bool is_divisible = true;
};

}  // namespace gyre::cuda
