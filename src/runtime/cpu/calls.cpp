// Kernel selection. Each instruction of a row program becomes a `Call` once for each set of sizes, so that running it
// costs one indirect call and no decisions. A call may wrap its kernel, to go row by row or to share it among threads.
#include "runtime/cpu/calls.hpp"

#include <algorithm>
#include <utility>

#include "runtime/cpu/parallel.hpp"

namespace gyre::cpu {
namespace {

/// For operands whose lines are not evenly spaced across rows.
void row_by_row(const Call& call, std::int64_t cursor, std::int64_t rows) {
  Call one = call;
  for (std::int64_t row = 0; row < rows; ++row) {
    call.inner(one, cursor, 1);
    one.out.data += one.out.row_stride;
    for (Lines& in : one.in) in.data += in.row_stride;
  }
}

void split_product(const Call& call, std::int64_t cursor, std::int64_t rows) {
  in_parallel(call.threads, [&](int part) {
    const std::int64_t begin = part_begin(call.width, part, call.threads, call.panel_width);
    Call own = call;
    own.width = part_begin(call.width, part + 1, call.threads, call.panel_width) - begin;
    own.weights += begin * call.column_size;
    own.scratch += part * outer_scratch_size;
    own.out.data += begin;
    if (own.in[1].data != nullptr) own.in[1].data += begin;
    call.inner(own, cursor, rows);
  });
}

void repeat_along(Call call, std::span<const Repeat> axes, std::int64_t cursor, std::int64_t rows) {
  const Repeat& axis = axes[0];
  for (std::int64_t i = 0; i < axis.count; ++i) {
    if (axes.size() == 1) {
      call.repeated(call, cursor, rows);
    } else {
      repeat_along(call, axes.subspan(1), cursor, rows);
    }
    call.out.data += axis.out_stride;
    for (std::size_t operand = 0; operand < call.in.size(); ++operand)
      call.in[operand].data += axis.in_strides[operand];
    call.weights += axis.weights_stride;
  }
}

void repeat(const Call& call, std::int64_t cursor, std::int64_t rows) {
  repeat_along(call, call.repeats, cursor, rows);
}

void wrap(Call& call, Kernel wrapper) {
  call.inner = call.kernel;
  call.kernel = wrapper;
}

class CallMaker {
 public:
  CallMaker(const RowInstruction& instruction, const BoundView& result, std::span<const BoundView> operands,
            const CallSettings& settings)
      : instruction_(instruction),
        result_(result),
        operands_(operands),
        settings_(settings),
        kernels_(settings.row_kernels) {
    call_.out = result.lines;
    call_.width = result.width;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      call_.in[i] = operands[i].lines;
      if (operands[i].height == 1) call_.in[i].stride = 0;
    }
    inputs_ = operands.size();
  }

  Call make() {
    switch (instruction_.op) {
      case RowOp::map:
        return elementwise(kernels_.map(*instruction_.function, instruction_.on_integers));
      case RowOp::copy:
        return elementwise(kernels_.copy);
      case RowOp::line_sum:
        return over_lines(kernels_.line_sum, operands_[0].height, operands_[0].width);
      case RowOp::line_max:
        return over_lines(kernels_.line_max, operands_[0].height, operands_[0].width);
      case RowOp::column_sum:
        return over_height(kernels_.column_sum);
      case RowOp::column_max:
        return over_height(kernels_.column_max);
      case RowOp::product:
        return product();
      case RowOp::accumulate:
        return accumulate();
      case RowOp::accumulate_outer:
        return outer_product();
      case RowOp::load:
      case RowOp::store:
        break;
    }
    call_.kernel = instruction_.op == RowOp::load ? kernels_.load : kernels_.store;
    call_.lines = result_.height;
    return call_;
  }

 private:
  std::span<Lines> inputs() { return std::span(call_.in).first(inputs_); }

  /// Has the kernel visit the lines of all rows in one sweep, if their spacing allows it.
  bool join_rows(std::int64_t height, bool with_result = true) {
    call_.lines = height;
    if (height == 1) {
      for (Lines& in : inputs()) in.stride = in.row_stride;
      if (with_result) call_.out.stride = call_.out.row_stride;
      return true;
    }
    const auto is_even = [&](const Lines& lines) { return lines.row_stride == height * lines.stride; };
    return settings_.max_rows == 1 || (std::ranges::all_of(inputs(), is_even) && (!with_result || is_even(call_.out)));
  }

  Call over_lines(Kernel kernel, std::int64_t height, std::int64_t width) {
    call_.kernel = kernel;
    call_.width = width;
    if (!join_rows(height)) wrap(call_, row_by_row);
    return call_;
  }

  Call over_height(Kernel kernel) {
    call_.kernel = kernel;
    call_.lines = operands_[0].height;
    call_.overwrite = true;
    wrap(call_, row_by_row);
    return call_;
  }

  Call elementwise(const MapKernels& kernels) {
    const bool joined = join_rows(result_.height);
    const std::int64_t width = call_.width;
    call_.flat = call_.out.stride == width;
    for (std::size_t i = 0; i < inputs_; ++i) {
      Lines& in = call_.in[i];
      const bool is_column = i < operands_.size() && operands_[i].width == 1;
      in.splat = is_column && (width != 1 || in.stride == 0);
      call_.flat = call_.flat && in.stride == (in.splat ? 0 : width);
    }
    call_.kernel = std::ranges::any_of(inputs(), &Lines::splat) ? kernels.any : kernels.vectors;
    if (width == 1 && result_.height == 1 && settings_.max_rows == 1) call_.kernel = kernels.scalar;
    if (!joined) wrap(call_, row_by_row);
    return call_;
  }

  Call accumulate() {
    const auto has_gaps = [](const BoundView& view) { return view.height != 1 && view.lines.stride != view.width; };
    if (has_gaps(operands_[0]) || has_gaps(result_)) {
      call_.in[inputs_++] = call_.out;
      return elementwise(kernels_.map(op::add, false));
    }
    call_.kernel = kernels_.column_sum;
    call_.width = result_.height * result_.width;
    join_rows(1);
    return call_;
  }

  Call product() {
    const ProductKernels& kernels = settings_.product_kernels;
    call_.depth = operands_[0].width;
    const bool narrow = kernels.is_narrow(call_.depth, call_.width);
    over_lines(narrow ? kernels.narrow_product : kernels.product, result_.height, result_.width);
    call_.threads = call_.kernel == kernels.product ? settings_.column_threads : 1;
    call_.panel_width = kernels.panel_width;
    call_.column_size = kernels.column_size(call_.depth);
    if (call_.threads > 1) wrap(call_, split_product);
    return call_;
  }

  Call outer_product() {
    call_.kernel = settings_.product_kernels.outer_product;
    call_.depth = result_.height;
    if (!join_rows(operands_[0].height, false)) {
      wrap(call_, row_by_row);
    } else if (call_.threads = settings_.column_threads; call_.threads > 1) {
      wrap(call_, split_outer_product);
    }
    return call_;
  }

  const RowInstruction& instruction_;
  const BoundView& result_;
  std::span<const BoundView> operands_;
  const CallSettings& settings_;
  const RowKernels& kernels_;
  Call call_;
  std::size_t inputs_ = 0;
};

}  // namespace

Call make_call(const RowInstruction& instruction, const BoundView& result, std::span<const BoundView> operands,
               std::span<const Repeat> repeats, const CallSettings& settings) {
  Call call = CallMaker(instruction, result, operands, settings).make();
  call.repeats = repeats;
  if (!repeats.empty()) call.repeated = std::exchange(call.kernel, repeat);
  return call;
}

void split_outer_product(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const bool by_columns = call.width > 2 * call.depth;
  const std::int64_t extent = by_columns ? call.width : call.depth;
  const std::int64_t grain = by_columns ? 16 : 6;
  in_parallel(call.threads, [&](int part) {
    const std::int64_t begin = part_begin(extent, part, call.threads, grain);
    Call own = call;
    (by_columns ? own.width : own.depth) = part_begin(extent, part + 1, call.threads, grain) - begin;
    own.in[by_columns ? 1 : 0].data += begin;
    own.out.data += by_columns ? begin : begin * call.out.stride;
    own.scratch += part * outer_scratch_size;
    call.inner(own, cursor, rows);
  });
}

}  // namespace gyre::cpu
