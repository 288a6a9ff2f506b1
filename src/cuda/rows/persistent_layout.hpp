#pragma once

#include <optional>

#include "cuda/device/gpu.hpp"
#include "cuda/rows/team.hpp"

namespace gyre::cuda {

/// The parameters of a `ResidentProduct` in product.cuh.
struct ProductLayout {
  std::int64_t depth = 0, columns = 0;
  bool splits_depth = false;
  std::int64_t share = 0, depth_lanes = 0, tiles = 0, held_tiles = 0;
  std::int64_t workers = 0;
  /// In shared memory, in floats.
  std::int64_t operands = 0, results = 0, spilled = 0;
};

/// One kernel for all the steps of a loop. A group of rows belongs to one block, or to a cluster of blocks that share
/// out the weights.
struct PersistentLayout {
  std::int64_t cluster = 1;
  std::int64_t group_rows = 1;
  std::int64_t pass_rows = 1;
  std::int64_t threads = 32;
  /// In each block.
  std::int64_t teams = 1;
  Team team;
  std::vector<ProductLayout> products;

  /// Of shared memory: what the products take, and what the teams may.
  std::int64_t product_floats = 0;
  std::int64_t spare_floats = 0;
  /// For keeping values from step to step, and for loading them a step ahead.
  std::int64_t spare_registers = 0;
};

struct LoopWork {
  std::int64_t rows;
  bool tf32;
  bool may_use_clusters;
};

/// For the stage that is inside the steps. Nothing if its weights do not fit on the chip, or if there are so many rows
/// that cuBLAS would be faster, one step at a time.
std::optional<PersistentLayout> choose_layout(const Stage& stage, const LoopWork& work, const Properties& gpu);

}  // namespace gyre::cuda
