#pragma once

#include "compile/rows/row_plan.hpp"
#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {

/// A view with its sizes known.
struct BoundView {
  /// `stride` is from line to line within a row.
  Lines lines;
  std::int64_t height = 1;
  std::int64_t width = 1;
};

struct CallSettings {
  const RowKernels& row_kernels;
  const ProductKernels& product_kernels;
  /// The most rows that the call is given at once.
  std::int64_t max_rows;
  /// The threads that are to divide a product's columns, if its operands allow that.
  int column_threads;
};

/// Chooses the kernel for an instruction and says how it walks its operands, which keep their positions.
Call make_call(const RowInstruction& instruction, const BoundView& result, std::span<const BoundView> operands,
               std::span<const Repeat> repeats, const CallSettings& settings);

/// Runs `call.inner` on `call.threads` parts of the result, each with its own piece of `call.scratch`.
void split_outer_product(const Call& call, std::int64_t cursor, std::int64_t rows);

}  // namespace gyre::cpu
