#include "cuda/rows/team.hpp"

#include <algorithm>
#include <bit>

#include "cuda/device/commands.hpp"

namespace gyre::cuda {
namespace {

/// For one value, in each thread.
constexpr std::int64_t max_registers = 32;

/// Stands in for a size that each call decides.
constexpr std::int64_t guessed_size = 256;
// Estimated cycles: for each element that a lane computes, and for a reduction across the lanes.
constexpr double register_element_cycles = 12;
constexpr double memory_element_cycles = 40;
constexpr double reduction_cycles = 150;

std::int64_t elements_of(const RowView& view) {
  const auto size = [](const Dim& dim) { return dim.is_constant() ? dim.value() : guessed_size; };
  std::int64_t elements = 1;
  for (const Dim& dim : view.shape()) elements *= size(dim);
  return elements;
}

/// As few lanes as take the fewest iterations.
std::int64_t lanes_for(std::int64_t elements, std::int64_t limit) {
  const std::int64_t lanes = divide_up(elements, divide_up(elements, limit));
  return lanes > 32 ? round_up(lanes, 32) : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(lanes)));
}

}  // namespace

Spread Team::spread(const RowView& extent) const {
  if (is_scalar(extent)) return Spread::scalar;
  const bool has_units =
      is_one_line(extent) && extent.width.is_constant() && extent.width != 0 && extent.width.value() % unit == 0;
  return has_units && registers_for(extent.width) <= max_registers ? Spread::units : Spread::loop;
}

Team Team::choose(const Stage& stage, std::int64_t max_lanes) {
  Team best{1, 1};
  std::int64_t most_fitting = 0;
  for (const RowInstruction& candidate : stage.instructions) {
    const RowView& extent = extent_of(candidate);
    if (!is_one_line(extent) || !extent.width.is_constant() || extent.width.value() < 2) continue;
    const Team team{extent.width.value(), lanes_for(extent.width.value(), max_lanes)};
    const std::int64_t fitting = std::ranges::count_if(
        stage.instructions, [&](const RowInstruction& i) { return team.spread(extent_of(i)) == Spread::units; });
    if (fitting > 0 && std::pair(fitting, team.unit) > std::pair(most_fitting, best.unit)) {
      best = team;
      most_fitting = fitting;
    }
  }
  for (const RowInstruction& instruction : stage.instructions) {
    const RowView& extent = extent_of(instruction);
    if (best.spread(extent) == Spread::loop)
      best.lanes =
          std::max(best.lanes, lanes_for(std::clamp<std::int64_t>(elements_of(extent) / 2, 1, max_lanes), max_lanes));
  }
  return best;
}

double Team::cycles(const Stage& stage) const {
  double total = 0;
  for (const RowInstruction& instruction : stage.instructions) {
    if (instruction.op == RowOp::product) continue;
    const RowView& extent = extent_of(instruction);
    const std::int64_t iterations =
        divide_up(elements_of(reduces_columns(instruction) ? instruction.operands[0] : extent), lanes);
    total += static_cast<double>(iterations) *
                 (spread(extent) == Spread::loop ? memory_element_cycles : register_element_cycles) +
             (reduces_lines(instruction) ? reduction_cycles : 0);
  }
  return total;
}

}  // namespace gyre::cuda
