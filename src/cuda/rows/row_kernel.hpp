#pragma once

#include "cuda/rows/arguments.hpp"
#include "cuda/rows/persistent_layout.hpp"

namespace gyre::cuda {

/// The generated kernel of one stage.
struct RowKernel {
  /// With a team for each row of each step.
  static RowKernel for_all_rows(const StagedRows& staged, const Stage& stage);
  /// Takes each row through all the steps.
  static RowKernel persistent(const StagedRows& staged, const Stage& stage, const PersistentLayout& layout);

  std::string source;
  std::vector<Argument> arguments;
  /// But for its grid. The kernel is null until it is compiled.
  Launch launch;
  /// For each block or cluster.
  std::int64_t rows = 1;
  bool takes_all_steps = false;
  /// If more blocks may share each row: the sizes that its loops go through.
  std::vector<Dim> divisible_extents;
};

}  // namespace gyre::cuda
