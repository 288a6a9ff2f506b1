#pragma once

#include "cuda/execution.hpp"
#include "cuda/rows/row_kernel.hpp"

namespace gyre::cuda {

/// Runs one row program: a fused block, or a loop.
class RowRunner {
 public:
  RowRunner(const RowPlan& plan, Execution& execution) : plan_(plan), execution_(execution), gpu_(execution.gpu) {}

  void run();

 private:
  /// The stages for some number of rows.
  struct Form {
    StagedRows staged;
    /// For each stage that is a kernel.
    std::map<const Stage*, RowKernel> kernels;
    /// The buffers that are in global memory.
    std::vector<bool> has_address;
  };

  /// A buffer in this run.
  struct Bound {
    Memory memory;
    Address address = 0;
    std::int64_t step_stride = 0, row_stride = 0;
    /// Whether `address` is that of the chunk's first step, and not of the loop's.
    bool follows_chunks = false;
    /// For an accumulator.
    bool holds_sum = false;
  };

  struct Steps {
    std::int64_t first, count;
  };

  Form& form_for(std::int64_t rows);
  std::int64_t start_loop();
  std::int64_t chunk_steps() const;
  void bind_buffers(std::int64_t chunk_steps);
  void run_chunk(Steps chunk);
  void run_phase(RowPhase phase, Steps steps);
  void run_kernel(const Stage& stage, Steps steps);
  void run_product(const RowInstruction& instruction, Steps steps);
  void run_sum(const RowInstruction& instruction, Steps steps);
  std::string name_of(const Stage& stage) const;

  Address address_of(int buffer, std::int64_t step) const;
  /// The lines of a view in all rows, from a step on.
  Matrix lines_of(const RowView& view, std::int64_t step) const;
  Matrix matrix_of(const RowInstruction& product);
  Product::Precision precision() const { return execution_.context.tf32 ? Product::tf32 : Product::float32; }

  const RowPlan& plan_;
  Execution& execution_;
  Gpu& gpu_;
  std::map<std::int64_t, Form> forms_;

  // Of the present run.
  Form* form_ = nullptr;
  std::int64_t rows_ = 0;
  std::int64_t steps_ = 1;
  std::int64_t chunk_first_ = 0;
  Address lengths_ = 0;
  std::vector<Bound> buffers_;
  std::map<const RowInstruction*, Value> joined_matrices_;
};

}  // namespace gyre::cuda
