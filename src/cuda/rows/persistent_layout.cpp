// A persistent kernel runs all the steps of a loop in one launch, and keeps the weights in registers and shared memory
// throughout. That saves several launches and a read of the weights at each step, but the weights must fit.
//
// This file searches over the blocks in a cluster, the rows in a group and the threads in a block, and takes the layout
// with the fewest estimated cycles, unless cuBLAS step by step has fewer. The cycle counts only rank layouts. They
// follow from the instructions' published rates, not from timings.
#include "cuda/rows/persistent_layout.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace gyre::cuda {
namespace {

constexpr std::int64_t max_threads = 512;
constexpr std::int64_t tile_registers = 16;
/// Few enough for each to be compiled once and used by many sizes of batch.
constexpr std::int64_t group_sizes[] = {1, 2, 3, 4, 5, 6, 8, 10, 12, 16};
/// Each team of whole warps has a hardware barrier of its own, beside the block's.
constexpr std::int64_t max_named_barriers = 15;
constexpr std::int64_t exchange_floats = 2 * max_threads / 32;

constexpr double block_barrier_cycles = 40;
constexpr double cluster_barrier_cycles = 600;
constexpr double launch_cycles = 3500;

std::int64_t power_of_two_within(std::int64_t limit) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(limit)));
}

/// A warp's registers come from a quarter of the multiprocessor's.
std::int64_t registers_each(std::int64_t threads) {
  constexpr std::int64_t register_file = 65536, max_per_thread = 255, granularity = 8;
  return std::min(max_per_thread, register_file / round_up(threads, 128) / granularity * granularity);
}

/// What is left of them after addresses, counters, and a step's own values.
std::int64_t free_registers(std::int64_t threads, const Team& team) {
  constexpr std::int64_t for_addresses = 20, live_values = 24;
  const std::int64_t for_values = live_values * std::min<std::int64_t>(team.registers_per_unit(), 4);
  return std::max<std::int64_t>(0, registers_each(threads) - for_addresses - for_values);
}

class LayoutChooser {
 public:
  LayoutChooser(const Stage& stage, const LoopWork& work, const Properties& gpu)
      : stage_(stage), work_(work), gpu_(gpu) {}

  std::optional<PersistentLayout> choose() {
    if (stage_.instructions.size() > max_kernel_instructions) return std::nullopt;
    for (const RowInstruction& instruction : stage_.instructions) {
      if (instruction.op != RowOp::product) continue;
      const ProductWeights& weights = instruction.weights;
      if (instruction.result.height != 1 || !weights.depth.is_constant() || !weights.columns.is_constant() ||
          weights.depth == 0 || weights.columns == 0)
        return std::nullopt;
      matrices_.push_back({weights.depth.value(), weights.columns.value()});
    }
    if (matrices_.empty()) return without_products();

    std::optional<PersistentLayout> best;
    double best_cycles = cycles_step_by_step();
    for (const auto& [cluster, at_once] : gpu_.clusters) {
      // One block, where it is enough, needs no traffic between multiprocessors.
      if (cluster > 1 && (!work_.may_use_clusters || (best && best->cluster == 1))) break;
      for (const std::int64_t rows : group_sizes) {
        for (std::int64_t threads = 128; threads <= max_threads; threads *= 2) {
          const std::optional<PersistentLayout> layout = fit(cluster, rows, threads);
          if (!layout) continue;
          const double total = cycles(*layout) * static_cast<double>(divide_up(divide_up(work_.rows, rows), at_once));
          if (total >= best_cycles) continue;
          best_cycles = total;
          best = layout;
        }
        if (rows * at_once >= work_.rows) break;
      }
    }
    return best;
  }

 private:
  std::int64_t shared_floats() const { return gpu_.shared_bytes / 4; }

  PersistentLayout without_products() const {
    PersistentLayout layout{.team = Team::choose(stage_, max_threads)};
    layout.teams = layout.group_rows = std::max<std::int64_t>(1, 32 / layout.team.lanes);
    layout.threads = layout.teams * layout.team.lanes;
    layout.spare_floats = shared_floats() / 4;
    layout.spare_registers = free_registers(max_threads, layout.team);
    return layout;
  }

  /// Partitions a matrix among the blocks of a cluster and their threads. False if there are too few threads.
  static bool partition(ProductLayout& product, std::int64_t cluster, std::int64_t threads) {
    // Sending an operand to all blocks costs as much as adding up terms from all, so the shorter side gets that.
    product.splits_depth = cluster > 1 && product.depth > product.columns;
    product.share = round_up(divide_up(product.splits_depth ? product.depth : product.columns, cluster), 4);
    const std::int64_t depth = product.splits_depth ? product.share : product.depth;
    const std::int64_t column_groups = divide_up(product.splits_depth ? product.columns : product.share, 4);
    if (4 * column_groups > threads) return false;
    product.depth_lanes =
        power_of_two_within(std::clamp<std::int64_t>(std::min(threads / column_groups, depth / 4), 4, 32));
    product.tiles = divide_up(depth, 4 * product.depth_lanes);
    product.workers = round_up(column_groups * product.depth_lanes, 32);
    return true;
  }

  /// The layout for these choices, or nothing if it does not fit on the chip.
  std::optional<PersistentLayout> fit(std::int64_t cluster, std::int64_t rows, std::int64_t threads) const {
    constexpr std::int64_t max_pass_rows = 5;
    PersistentLayout layout{cluster, rows, divide_up(rows, divide_up(rows, max_pass_rows))};
    layout.teams = divide_up(rows, cluster);
    const std::int64_t lanes =
        layout.teams > max_named_barriers ? std::min<std::int64_t>(32, threads / layout.teams) : threads / layout.teams;
    layout.team = Team::choose(stage_, lanes > 32 ? lanes / 32 * 32 : power_of_two_within(lanes));
    layout.threads = round_up(layout.teams * layout.team.lanes, 32);
    layout.products = matrices_;
    for (ProductLayout& product : layout.products) {
      if (!partition(product, cluster, threads)) return std::nullopt;
      layout.threads = std::max(layout.threads, product.workers);
    }

    layout.spare_registers =
        std::max<std::int64_t>(0, free_registers(layout.threads, layout.team) - 4 * layout.pass_rows);
    const auto take = [&](std::int64_t floats) {
      layout.product_floats += round_up(floats, 4);
      return layout.product_floats - round_up(floats, 4);
    };
    for (ProductLayout& product : layout.products) {
      product.held_tiles = std::min(product.tiles, layout.spare_registers / tile_registers);
      layout.spare_registers -= product.held_tiles * tile_registers;
      product.operands = take(round_up(rows, layout.pass_rows) * 4 * product.depth_lanes * product.tiles);
      product.results = take(layout.teams * (product.splits_depth ? cluster : 1) * product.columns);
      product.spilled = take((product.tiles - product.held_tiles) * tile_registers * product.workers);
    }
    layout.spare_floats = shared_floats() - layout.product_floats;
    if (layout.spare_floats < exchange_floats) return std::nullopt;
    return layout;
  }

  /// Of one step.
  double cycles(const PersistentLayout& layout) const {
    double total = layout.team.cycles(stage_);
    for (const ProductLayout& product : layout.products) {
      const std::int64_t warps = product.workers / 32;
      const std::int64_t issued = divide_up(warps, 4) * layout.pass_rows * (20 * product.tiles + 12);
      const std::int64_t from_shared_memory = warps * tile_registers * (product.tiles - product.held_tiles);
      const double shuffled = 30 * std::log2(static_cast<double>(product.depth_lanes));
      total += static_cast<double>(divide_up(layout.group_rows, layout.pass_rows)) *
               (static_cast<double>(issued + from_shared_memory) + shuffled);
      const std::int64_t sent = layout.teams * layout.cluster * std::min(product.depth, product.columns) / 8;
      total += layout.cluster == 1 ? 2 * block_barrier_cycles : 2 * cluster_barrier_cycles + static_cast<double>(sent);
    }
    return total;
  }

  double cycles_step_by_step() const {
    const double products_per_cycle = static_cast<double>(gpu_.multiprocessors) * (work_.tf32 ? 400 : 80);
    double total = launch_cycles + Team::choose(stage_, max_threads).cycles(stage_);
    for (const ProductLayout& matrix : matrices_)
      total += 3 * launch_cycles + static_cast<double>(work_.rows * matrix.depth * matrix.columns) / products_per_cycle;
    return total;
  }

  const Stage& stage_;
  const LoopWork& work_;
  const Properties& gpu_;
  std::vector<ProductLayout> matrices_;
};

}  // namespace

std::optional<PersistentLayout> choose_layout(const Stage& stage, const LoopWork& work, const Properties& gpu) {
  return LayoutChooser(stage, work, gpu).choose();
}

}  // namespace gyre::cuda
