#pragma once

#include <cstdint>

#include "cuda/rows/stages.hpp"

namespace gyre::cuda {

/// How the threads that compute one row share the elements of an instruction.
enum class Spread : std::uint8_t {
  /// One element, which each thread computes for itself.
  scalar,
  /// One line of whole units. A thread has the same columns of every unit, and can keep them in registers.
  units,
  /// Anything else, in a loop through memory.
  loop
};

/// The threads, or lanes, that compute one row. Its unit is the width that most values are multiples of, such as a
/// cell's size. With that unit, one thread has the same column of all four gates of an LSTM, and combines them in
/// registers.
struct Team {
  /// `max_lanes` is a power of two up to 32, or else a multiple of 32, as `lanes` will be.
  static Team choose(const Stage& stage, std::int64_t max_lanes);

  Spread spread(const RowView& extent) const;
  std::int64_t registers_per_unit() const { return (unit + lanes - 1) / lanes; }
  /// For a constant width of whole units.
  std::int64_t registers_for(const Dim& width) const { return width.value() / unit * registers_per_unit(); }
  /// A guess at the time for one row, without products.
  double cycles(const Stage& stage) const;

  std::int64_t unit = 1;
  std::int64_t lanes = 1;
};

}  // namespace gyre::cuda
