#pragma once

#include <vector>

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/slots.hpp"
#include "runtime/estimate.hpp"

namespace gyre::cpu {

/// How threads share a row program. The rows are divided into parts, which never meet, and each part has a team. A
/// team divides its large products by columns, and its other work by rows.
struct Grid {
  int parts = 1;
  int team = 1;
  /// The team divides the steps' work by groups instead, and so does not meet at each step.
  bool shares_groups = false;

  int threads() const { return parts * team; }
};

/// While it lives, the row programs that this thread lays out take this grid as nearly as they can, however little work
/// they have. So tests can reach every grid with small cells.
class ForcedGrid {
 public:
  explicit ForcedGrid(const Grid& grid);
  ForcedGrid(const ForcedGrid&) = delete;
  ForcedGrid& operator=(const ForcedGrid&) = delete;
  ~ForcedGrid();
};

/// The work of a row program at one set of sizes, and what it costs on any grid.
class RowWork {
 public:
  RowWork(const RowPlan& plan, Slots& slots);

  std::int64_t rows() const { return rows_; }
  std::int64_t steps() const { return steps_; }

  /// The fastest with at most so many threads.
  Grid best_grid(int threads) const;
  Estimate estimate(const Grid& grid) const;

  /// The most rows of the batch that a part takes through the steps together.
  std::int64_t rows_at_once(const Grid& grid) const;
  /// The fewest rows, over all its steps, that a chunk should have for the sake of its products.
  std::int64_t min_chunk_rows(const Grid& grid) const;
  /// How many of the team divide the columns of this instruction; 0 if they divide its rows.
  int column_threads(std::size_t instruction, const Grid& grid) const;
  /// How many divide the rows of a step.
  int step_threads(const Grid& grid) const;

 private:
  /// One instruction, for one row and step.
  struct Item {
    RowPhase phase;
    double cycles = 0;
    /// What it reads or writes of tensors.
    double bytes = 0;
    /// For a product: the bytes of its matrix, of its operand and of its result.
    double weights = 0;
    double input = 0;
    double output = 0;
    /// Into how many panels its columns can be divided; 0 if they cannot.
    std::int64_t panels = 0;
    bool accumulates = false;
  };

  /// One thread's share of the instructions that run at each step, or else for each chunk, for so many rows.
  Estimate pass(const Grid& grid, bool stepwise, double rows) const;

  const RowPlan& plan_;
  std::int64_t rows_;
  std::int64_t steps_ = 1;
  std::vector<Item> items_;
  double cycles_ = 0;
  double step_cycles_ = 0;
  double weights_ = 0;
  double accumulated_ = 0;
};

}  // namespace gyre::cpu
