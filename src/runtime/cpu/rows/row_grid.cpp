// Chooses how threads share a row program, by estimating each way. More parts mean fewer barriers. Larger teams mean
// that each thread reads less of the weights, and that there are fewer copies of their gradients to add up.
#include "runtime/cpu/rows/row_grid.hpp"

#include <algorithm>

#include "runtime/cpu/caches.hpp"
#include "runtime/cpu/cost_model.hpp"
#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {
namespace {

/// Enough rows for an efficient GEMM.
constexpr std::int64_t min_chunk_rows_with_products = 48;
/// Weights that don't stay in L2 are read from memory once for each chunk, so then chunks must be long.
constexpr std::int64_t min_chunk_rows_with_large_weights = 256;
/// A GEMM with fewer rows is bound by reading its weights, even from L2.
constexpr double min_rows_at_full_speed = 2.5;
/// Teams suffer more than parts when other programs take their cores, so a larger one must be this much faster.
constexpr double larger_team_margin = 1.04;

thread_local std::optional<Grid> forced_grid;

/// For work of so many cycles between two barriers of a team, whose threads are awake and so cheaper to call on.
int useful_members(double cycles, std::int64_t most) {
  return forced_grid ? static_cast<int>(most) : useful_threads(4 * cycles, static_cast<int>(most));
}

double l2_bytes() { return 4.0 * static_cast<double>(caches().l2); }

/// The largest of so many equal shares.
double share_of(double count, double shares) { return std::ceil(count / shares); }

/// For two kinds of work that the processor does at the same time, though never perfectly.
double overlapped(double first, double second) { return std::max(first, second) + std::min(first, second) / 3; }

Estimate times(Estimate estimate, double count) {
  return {estimate.work * count, estimate.path * count, estimate.barriers * count, estimate.bytes * count};
}

}  // namespace

ForcedGrid::ForcedGrid(const Grid& grid) { forced_grid = grid; }

ForcedGrid::~ForcedGrid() { forced_grid.reset(); }

RowWork::RowWork(const RowPlan& plan, Slots& slots) : plan_(plan), rows_(slots.size(plan.rows)()) {
  if (plan.loop != nullptr) steps_ = slots.size(plan.loop->attributes.dims[0])();
  const auto number = [&](const Dim& size) { return static_cast<double>(slots.size(size)()); };
  const ProductKernels& kernels = product_kernels();
  std::vector<bool> is_counted(plan.buffers.size());
  for (const RowInstruction& instruction : plan.instructions) {
    Item& item = items_.emplace_back(Item{instruction.phase});
    if (instruction.phase < RowPhase::before || instruction.phase > RowPhase::after) continue;
    auto repeats = static_cast<double>(is_stepwise(instruction.phase) ? plan.groups : 1);
    if (instruction.phase == RowPhase::checkpoint) repeats /= checkpoint_interval;
    if (is_product(instruction)) {
      const RowView& operand = instruction.operands[0];
      const std::int64_t depth = slots.size(operand.width)();
      const std::int64_t columns = slots.size(instruction.result.width)();
      item.accumulates = instruction.op == RowOp::accumulate_outer;
      item.cycles = repeats * product_cycles(1, slots.size(operand.count())(), columns);
      item.weights = 4 * repeats * number(operand.width) * number(instruction.result.width) *
                     (operand.outer.empty() ? 1 : number(operand.outer[0].size));
      // A quarter of the bytes, and with VNNI about a third of the time.
      if (instruction.weights.is_int8) {
        item.weights /= 4;
        item.cycles /= 3;
      }
      item.input = 4 * repeats * number(operand.count());
      item.output = 4 * repeats * number((item.accumulates ? instruction.operands[1] : instruction.result).count());
      if (instruction.region < 0 && (depth * columns > max_small_weights || forced_grid) &&
          !kernels.is_narrow(depth, columns))
        item.panels = ((item.accumulates ? std::max(depth, columns) : columns) - 1) / kernels.panel_width + 1;
    } else if (is_transfer(instruction)) {
      item.bytes = 4 * repeats * number(instruction.result.count());
    } else {
      item.cycles = repeats * number(extent_of(instruction).count()) / elements_per_cycle;
    }
    for_each_view(instruction, [&](const RowView& view) {
      const auto buffer = static_cast<std::size_t>(view.buffer);
      if (plan.buffer(view).storage == Storage::tensor_rows && !is_counted[buffer])
        item.bytes += 4 * number(plan.buffer(view).size);
      is_counted[buffer] = true;
    });
    cycles_ += item.cycles;
    weights_ += item.weights;
    if (is_stepwise(item.phase) && item.panels == 0) step_cycles_ += item.cycles;
  }
  for (const RowAccumulator& accumulator : plan.accumulators)
    accumulated_ += 4 * number(plan.buffers[static_cast<std::size_t>(accumulator.buffer)].size);
}

std::int64_t RowWork::rows_at_once(const Grid& grid) const {
  const std::int64_t own = (rows_ + grid.parts - 1) / grid.parts;
  return plan_.prefers_single_rows ? std::min<std::int64_t>(own, 1) : own;
}

std::int64_t RowWork::min_chunk_rows(const Grid& grid) const {
  std::int64_t rows = weights_ > 0 ? min_chunk_rows_with_products : 1;
  // Each group of a matrix state passes over the chunk, which therefore had better stay in L2 itself.
  if (weights_ > l2_bytes()) rows = plan_.prefers_single_rows ? 2 * rows : min_chunk_rows_with_large_weights;
  return grid.shares_groups ? rows * grid.team : rows;
}

int RowWork::column_threads(std::size_t instruction, const Grid& grid) const {
  const Item& item = items_[instruction];
  if (grid.team == 1 || item.panels == 0) return 0;
  if (grid.shares_groups && (is_stepwise(item.phase) || item.weights <= l2_bytes())) return 0;
  const std::int64_t rows = rows_at_once(grid) * (is_stepwise(item.phase) ? 1 : steps_);
  const double cycles = item.cycles * std::max(static_cast<double>(rows), min_rows_at_full_speed);
  return useful_members(cycles, std::min<std::int64_t>(item.panels, grid.team));
}

int RowWork::step_threads(const Grid& grid) const {
  const std::int64_t rows = rows_at_once(grid);
  return useful_members(step_cycles_ * static_cast<double>(rows), std::clamp<std::int64_t>(rows, 1, grid.team));
}

Estimate RowWork::pass(const Grid& grid, bool stepwise, double rows) const {
  const bool by_groups = stepwise && grid.shares_groups;
  const int row_threads = by_groups ? 1 : stepwise ? step_threads(grid) : grid.team;
  const auto groups = static_cast<double>(plan_.groups);
  const double own_rows = share_of(rows, row_threads);
  const double own_groups = by_groups ? share_of(groups, grid.team) / groups : 1;
  const auto own_share = [&](std::size_t i) {
    const auto panels = static_cast<double>(items_[i].panels);
    const int threads = column_threads(i, grid);
    return threads > 0 ? share_of(panels, threads) / panels : own_groups;
  };
  double own_weights = 0;
  for (std::size_t i = 0; i < items_.size(); ++i) {
    if (!stepwise || is_stepwise(items_[i].phase)) own_weights += items_[i].weights * own_share(i);
  }

  Estimate all;
  const auto meet = [&](int threads) { all += {0, barrier_cycles(threads), threads > 1 ? 1.0 : 0.0}; };
  bool is_in_region = false;
  for (std::size_t i = 0; i < items_.size(); ++i) {
    const Item& item = items_[i];
    if (is_stepwise(item.phase) != stepwise || item.cycles + item.bytes == 0) continue;
    const int threads = column_threads(i, grid);
    if (threads > 0 || !is_in_region) meet(threads > 0 ? threads : row_threads);
    is_in_region = threads == 0;
    const double lines = threads > 0 ? rows : own_rows;
    const double share = own_share(i);
    const double arithmetic =
        item.cycles * share * (item.weights > 0 ? std::max(lines, min_rows_at_full_speed) : lines);
    // A gradient is both read and written. The kernel prefetches the weights, so reading them overlaps the arithmetic.
    const double streamed = own_weights > l2_bytes() ? item.weights * share * (item.accumulates ? 2 : 1) : 0;
    const double exchanged = threads > 1 ? lines * (item.input + item.output * share) * (threads - 1) / threads : 0;
    const double moved = item.bytes * lines * own_groups;
    all += {0,
            overlapped(arithmetic, streamed / streamed_bytes_per_cycle) + exchanged / copied_bytes_per_cycle +
                memory_cycles(moved, grid.threads()),
            0, streamed + exchanged + moved};
  }
  return all;
}

Estimate RowWork::estimate(const Grid& grid) const {
  const double own_rows = share_of(static_cast<double>(rows_), grid.parts);
  const auto steps = static_cast<double>(steps_);
  const auto at_once = static_cast<double>(std::max<std::int64_t>(1, rows_at_once(grid)));
  const double chunks = std::max(
      1.0, std::round(own_rows * steps / std::max(static_cast<double>(min_chunk_rows(grid)), 64.0 * grid.team)));
  Estimate all = times(pass(grid, false, share_of(own_rows * steps, chunks)), chunks);
  if (plan_.loop != nullptr) all += times(pass(grid, true, at_once), steps * own_rows / at_once);
  if (grid.shares_groups) all += {0, chunks * barrier_cycles(grid.team), chunks};
  // Each part clears its accumulators, and then all are added up.
  if (accumulated_ > 0) all += evenly_shared(0, accumulated_ * (2 * grid.parts - 1), grid.threads());
  all += {0, wake_cycles(grid.threads()), grid.parts > 1 ? 1.0 : 0.0};
  all.work = cycles_ * static_cast<double>(rows_) * steps;
  return all;
}

Grid RowWork::best_grid(int threads) const {
  Grid best;
  if (threads == 1 || rows_ == 0 || steps_ == 0) return best;
  if (forced_grid) {
    const auto parts = static_cast<int>(std::min<std::int64_t>({forced_grid->parts, rows_, threads}));
    const int team = std::min(forced_grid->team, threads / parts);
    return {parts, team, forced_grid->shares_groups && team > 1 && team <= plan_.groups};
  }
  double least = estimate(best).path;
  const auto consider = [&](const Grid& grid) {
    const double path = estimate(grid).path;
    if (path * (grid.team > best.team ? larger_team_margin : 1) >= least) return;
    best = grid;
    least = path;
  };
  // Every small number is tried, and of the large ones enough to come close.
  const auto next = [](int count, int most) {
    return count == most ? most + 1 : std::min(most, count + 1 + count / 8);
  };
  for (int team = 1; team <= threads; team = next(team, threads)) {
    const auto most = static_cast<int>(std::min<std::int64_t>(rows_, threads / team));
    const int widest = team == 1 ? 1 : threads / most;
    for (int parts = team == 1 ? 1 : most; parts <= most; parts = next(parts, most)) {
      for (const int size : {team, widest}) {
        consider({parts, size});
        if (size > 1 && size <= plan_.groups) consider({parts, size, true});
        if (widest == team) break;
      }
    }
  }
  return best;
}

}  // namespace gyre::cpu
