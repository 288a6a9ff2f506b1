#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/graph/op.hpp"
#include "runtime/cpu/int8/int8_gemm.hpp"

// The vector kernels, for the best instruction set that the processor has. They may read a vector past the end of any
// operand, but write only what they are asked to.
namespace gyre::cpu {

constexpr std::int64_t cache_line_floats = 16;

/// An operand or the result of a kernel: equally spaced lines of floats.
struct Lines {
  float* data = nullptr;
  /// How far `data` moves for each unit of the cursor, which is the first row of the chunk that a call works on. 0 for
  /// memory that each tile or step reuses.
  std::int64_t advance = 0;
  std::int64_t row_stride = 0;
  /// From each line that a kernel visits to the next.
  std::int64_t stride = 0;
  /// The line's first element is broadcast.
  bool splat = false;

  float* at(std::int64_t cursor) const { return data + cursor * advance; }
};

/// Where a private tensor holds a row of the batch: it is row `first + step * step_stride` of the whole.
struct PrivateRow {
  std::int64_t first;
  std::int64_t step_stride;
};

/// The step and the row of the batch that each row of a chunk holds.
struct RowMap {
  /// Null if the rows are those of the batch from `first_row` on, and there are no steps.
  const std::int64_t* steps = nullptr;
  const std::int64_t* rows = nullptr;
  std::int64_t first_row = 0;
  /// For each row of the batch.
  const std::int64_t* lengths = nullptr;
  const PrivateRow* private_rows = nullptr;
  /// Of the loop.
  std::int64_t all_steps = 0;
  /// If not 0, each step has all the rows from the chunk's first up to this one, side by side in every tensor that is
  /// not row-major.
  std::int64_t end_row = 0;
  /// From a step of this chunk to the same step of the next.
  std::int64_t chunk_step = 0;
};

/// The other side of a load or a store. Strides count elements.
struct TensorSide {
  std::byte* data = nullptr;
  bool is_boolean = false;
  std::int64_t step_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t line_stride = 0;
  std::int64_t column_stride = 0;
  /// See `Transfer::initial`.
  std::byte* initial = nullptr;
  bool stored_in_reverse = false;
  bool is_private = false;
  bool is_row_major = false;
  const RowMap* map = nullptr;
  /// Where the present chunk begins, if the tensor holds it in one piece and in the chunk's own order.
  std::byte* chunk = nullptr;

  std::int64_t offset(std::int64_t step, std::int64_t row) const {
    if (!is_private) return step * step_stride + row * row_stride;
    if (is_row_major) return (row * map->all_steps + step) * row_stride;
    return (map->private_rows[row].first + step * map->private_rows[row].step_stride) * row_stride;
  }
};

/// An outer axis of an instruction, along which its kernel is called again.
struct Repeat {
  std::int64_t count;
  std::int64_t out_stride;
  std::array<std::int64_t, 3> in_strides;
  std::int64_t weights_stride;
};

struct Call;
using Kernel = void (*)(const Call& call, std::int64_t cursor, std::int64_t rows);

/// An instruction with all its addresses and sizes resolved.
struct Call {
  Kernel kernel = nullptr;
  /// For each row.
  std::int64_t lines = 1;
  std::int64_t width = 0;
  /// The lines follow one another in every operand, and so count as one.
  bool flat = false;
  Lines out;
  std::array<Lines, 3> in;

  /// For a product, the inputs' width; for an outer product, the first operand's.
  std::int64_t depth = 0;
  const float* weights = nullptr;
  /// The words that each column of `weights` takes.
  std::int64_t column_size = 0;
  /// For an outer or an int8 product: `outer_scratch_size` floats.
  float* scratch = nullptr;
  /// Replace the output instead of adding to it.
  bool overwrite = false;

  /// For a kernel that calls another.
  Kernel inner = nullptr;
  int threads = 1;
  std::int64_t panel_width = 1;
  /// A team's leader makes this call for all the rows, and the team divides its columns.
  bool is_split = false;
  Kernel repeated = nullptr;
  std::span<const Repeat> repeats;
  TensorSide tensor;
  /// For generated code, in the place of `out` and `in`: the first line of each of its `GeneratedRegion::views`.
  const Lines* views = nullptr;
};

struct MapKernels {
  /// No operand is a splat.
  Kernel vectors = nullptr;
  Kernel any = nullptr;
  /// For one element, where a whole vector would wait on the store before it.
  Kernel scalar = nullptr;
};

struct RowKernels {
  const char* target;
  /// See `RowInstruction`.
  MapKernels (*map)(const Op& function, bool on_integers);
  MapKernels copy;

  /// Each line to one number.
  Kernel line_sum;
  Kernel line_max;
  /// All lines to one.
  Kernel column_sum;
  Kernel column_max;
  Kernel load;
  Kernel store;
};

/// Room for the blocks that `outer_product` packs.
constexpr std::int64_t outer_scratch_size = std::int64_t{141} << 10;

/// Up to so many weights, a product may be generated code. Beyond, it may be a call of BLAS.
constexpr std::int64_t max_small_weights = 1 << 15;

struct ProductKernels {
  std::int64_t lanes;
  /// Weights are packed in panels of this many columns, row by row. The last is padded to a multiple of `lanes`.
  std::int64_t panel_width;
  /// `in[0] weights + in[1]`, where `in[1]` may be null.
  Kernel product;
  /// The same for a few columns, packed one after the other and each padded to a multiple of `lanes`.
  Kernel narrow_product;
  /// Adds the outer products of the lines of `in[0]` and `in[1]` to `out`, `[depth, width]`.
  Kernel outer_product;
  /// They start threads of their own, and so must not be called from several.
  bool has_threads = false;
  /// For int8 products, which have only `product` and a packing of their own.
  const Int8Gemm* int8 = nullptr;

  bool is_narrow(std::int64_t depth, std::int64_t columns) const {
    return int8 == nullptr && 4 * columns <= lanes && depth >= lanes;
  }
  std::int64_t column_size(std::int64_t depth) const { return int8 != nullptr ? int8_words_per_column(depth) : depth; }
  std::int64_t padded(std::int64_t count) const { return (count + lanes - 1) / lanes * lanes; }
  std::int64_t packed_size(std::int64_t depth, std::int64_t columns) const {
    return is_narrow(depth, columns) ? padded(depth) * columns : column_size(depth) * padded(columns);
  }
};

const RowKernels& row_kernels();
const ProductKernels& product_kernels();
const ProductKernels& blas_kernels();
const ProductKernels& int8_kernels();
/// Whether the processor multiplies and adds vectors in one instruction, which `product_kernels` is tuned for.
bool has_tuned_products();

}  // namespace gyre::cpu
