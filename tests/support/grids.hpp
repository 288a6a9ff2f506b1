#pragma once

#include "runtime/cpu/rows/row_grid.hpp"
#include "support/backends.hpp"

namespace gyre::testing {

/// Calls `check` with the options of each of some ways in which teams share a row program, while that way is forced.
template <class Check>
void for_each_grid(const Check& check) {
  if (tested_device().kind == Device::Kind::cuda) return;
  for (const cpu::Grid& grid : {cpu::Grid{1, 3}, cpu::Grid{2, 2}, cpu::Grid{2, 2, true}}) {
    const cpu::ForcedGrid forced(grid);
    // Generated products are never divided by columns.
    const bool generates = grid.parts > 1;
    check(Configuration{"on " + std::to_string(grid.parts) + " teams of " + std::to_string(grid.team) +
                            (grid.shares_groups ? " that share groups" : ""),
                        {.threads = grid.threads(), .passes = {.generate_code = generates}}});
  }
}

}  // namespace gyre::testing
