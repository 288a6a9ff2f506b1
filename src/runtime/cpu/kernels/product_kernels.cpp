// Float32 GEMM, blocked as in GotoBLAS. From the inside out:
//
//   multiply_tile     the microkernel: a few rows by a few vectors of the result, accumulated in registers
//   multiply_panel    all rows against one panel of packed weights
//   product           blocks of the rows and of the depth (K) that fit in L2
//
// `outer_product` is the GEMM with a transposed left operand, which gives the gradient of a weight. Both its operands
// change at every call, so it packs them itself, and only where that pays.
#include <algorithm>
#include <utility>

#include "runtime/cpu/caches.hpp"
#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/product_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels/reductions-inl.hpp"
#include "runtime/cpu/kernels/transfers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {
namespace {

constexpr bool has_32_registers = HWY_ARCH_X86 ? HWY_TARGET <= HWY_AVX3 : HWY_TARGET != HWY_SCALAR;
constexpr int panel_vectors = has_32_registers ? 4 : 2;
constexpr std::int64_t panel_width = panel_vectors * lanes;
constexpr int max_rows = has_32_registers ? 8 : 6;

/// The rows of a full tile.
constexpr int strip_width = 6;

/// The cache blocking of `outer_product`: K, N and M of its GEMM. A panel of the first is to stay in L1.
constexpr std::int64_t outer_depth_block = lanes > 8 ? 128 : 256;
constexpr std::int64_t outer_column_block = lanes > 8 ? 512 : 256;
constexpr std::int64_t outer_row_block = lanes > 8 ? 96 : 48;
constexpr std::int64_t outer_strips_size = outer_depth_block * outer_row_block + 1024;
static_assert(outer_depth_block * outer_column_block + outer_strips_size <= outer_scratch_size);

constexpr int tile_rows(int vectors) { return vectors == panel_vectors ? strip_width : max_rows; }

enum class Operands : std::uint8_t {
  /// a is row by row, and b is packed.
  plain,
  /// a is column by column, and both have any stride.
  transposed,
  /// a is in strips, and b is packed.
  packed
};

/// Prefetches that come faster than memory can serve them would stall the arithmetic.
constexpr int prefetch_period(Operands layout) { return layout == Operands::plain ? 2 : 4; }

/// c = addend + a b, for a few rows of c and one or more panels of its columns.
struct Tile {
  std::int64_t depth;
  const float* a;
  /// Between the rows of a, or if it is transposed between its columns.
  std::int64_t a_stride;
  const float* b;
  /// Only if a is transposed. Weights are always packed.
  std::int64_t b_stride = 0;
  float* c;
  std::int64_t c_stride;
  const float* addend;
  std::int64_t addend_stride;
  std::int64_t columns;
  /// For each `prefetch_period` indices along the depth, the cache line here is prefetched, and this moves on by its
  /// stride. Null for none.
  const float* prefetch = nullptr;
  std::int64_t prefetch_stride = 0;
  std::int64_t panel_stride = 0;
  /// Whether to prefetch c, which is likely to be out of cache.
  bool prefetches_c = false;
};

template <int Rows>
HWY_INLINE void add_product(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2
  // Left to itself in an unrolled loop, GCC moves a tall tile's sums among its 16 registers, and spills some.
  if constexpr (Rows > 2) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    return;
  }
#endif
  sum = hn::MulAdd(a, b, sum);
}

/// Adds the outer product of one column of a, whose elements `a_of` gives, and one row of b.
template <int Rows, int Vectors, class Column>
HWY_INLINE void rank_one_update(Vector (&accumulators)[Rows][Vectors], const Column& a_of, const float* b,
                                std::int64_t panel_stride) {
  const Floats d;
  Vector row_of_b[Vectors];
  HWY_UNROLL(8)
  for (int v = 0; v < Vectors; ++v)
    row_of_b[v] = load_overhanging(d, b + v / panel_vectors * panel_stride + v % panel_vectors * lanes);
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r) {
    const Vector factor = hn::Set(d, a_of(r));
    HWY_UNROLL(8)
    for (int v = 0; v < Vectors; ++v) add_product<Rows>(accumulators[r][v], factor, row_of_b[v]);
  }
}

/// Sums a tile along its depth, from `k` to `end`, as far as whole groups of `Unrolled` go. Unrolling saves the loop's
/// own instructions, which count where two threads share a core.
template <int Unrolled, bool Prefetches, Operands Layout, int Ways, int Rows, int Vectors>
HWY_INLINE void sum_along_depth(Vector (&accumulators)[Ways][Rows][Vectors], const Tile& tile, std::int64_t& k,
                                std::int64_t end) {
  constexpr bool is_plain = Layout == Operands::plain;
  const std::int64_t a_advance = is_plain ? 0 : Layout == Operands::packed ? strip_width : tile.a_stride;
  const std::int64_t b_advance =
      Layout == Operands::transposed ? tile.b_stride : std::min(Vectors, panel_vectors) * lanes;
  const std::int64_t prefetch_stride = tile.prefetch_stride;
  const std::int64_t panel_stride = tile.panel_stride;
  const float* a = tile.a + k * a_advance;
  const float* b = tile.b + k * b_advance;
  const float* prefetch = Prefetches ? tile.prefetch + k / prefetch_period(Layout) * prefetch_stride : nullptr;
  const float* lines[Rows];
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r) {
    lines[r] = tile.a + r * tile.a_stride;
    // Hiding how these and `k` come about has one index serve all the rows, with no arithmetic for each element.
    if (is_plain) asm("" : "+r"(lines[r]));
  }
  for (const std::int64_t last = end - Unrolled; k <= last; k += Unrolled) {
    asm("" : "+r"(k));
    HWY_UNROLL(4)
    for (int i = 0; i < Unrolled; ++i, a += a_advance, b += b_advance) {
      if (Prefetches && i % prefetch_period(Layout) == 0) {
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += prefetch_stride;
      }
      rank_one_update(
          accumulators[i % Ways], [&](int r) { return is_plain ? lines[r][k + i] : a[r]; }, b, panel_stride);
    }
  }
}

template <int Rows, int Vectors, Operands Layout>
HWY_NOINLINE void multiply_tile(const Tile& tile) {
  const Floats d;
  // A small tile has too few accumulators to hide a multiply-add's latency, so it keeps several of each.
  constexpr int ways = Rows * Vectors <= 2 ? 4 : Rows * Vectors <= 4 ? 2 : 1;
  Vector accumulators[ways][Rows][Vectors];
  HWY_UNROLL(32)
  for (int i = 0; i < ways * Rows * Vectors; ++i)
    accumulators[i / (Rows * Vectors)][i / Vectors % Rows][i % Vectors] = hn::Zero(d);

  // Without multiply-adds, BLAS does the large products.
  constexpr int unrolled = HWY_NATIVE_FMA ? 4 : ways;
  // The rows of c are prefetched one at a time, with a stretch of the depth after each.
  const std::int64_t stretch = std::min<std::int64_t>(tile.depth / (Rows + 1), 24);
  std::int64_t k = 0;
  for (int r = tile.prefetches_c ? 0 : Rows; r <= Rows; ++r) {
    HWY_UNROLL(8)
    for (int v = 0; r < Rows && v < Vectors; ++v) __builtin_prefetch(tile.c + r * tile.c_stride + v * lanes, 1, 2);
    const std::int64_t end = r < Rows ? (r + 1) * stretch : tile.depth;
    if (HWY_NATIVE_FMA && ways == 1 && tile.prefetch != nullptr) {
      sum_along_depth<unrolled, true, Layout>(accumulators, tile, k, end);
    } else {
      sum_along_depth<unrolled, false, Layout>(accumulators, tile, k, end);
    }
  }
  if (unrolled > 1 && k < tile.depth) sum_along_depth<1, false, Layout>(accumulators, tile, k, tile.depth);

  const std::int64_t last_lanes = tile.columns - (Vectors - 1) * lanes;
  const float* addend = tile.addend;
  float* c = tile.c;
  const std::int64_t addend_stride = tile.addend_stride;
  const std::int64_t c_stride = tile.c_stride;
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r) {
    HWY_UNROLL(8)
    for (int v = 0; v < Vectors; ++v) {
      Vector sum = accumulators[0][r][v];
      if constexpr (ways > 1) sum = hn::Add(sum, accumulators[1][r][v]);
      if constexpr (ways > 2) sum = hn::Add(sum, hn::Add(accumulators[2][r][v], accumulators[3][r][v]));
      if (addend != nullptr) sum = hn::Add(sum, load_overhanging(d, addend + r * addend_stride + v * lanes));
      if (v + 1 < Vectors || last_lanes == lanes) {
        hn::StoreU(sum, d, c + r * c_stride + v * lanes);
      } else {
        store_first(sum, d, last_lanes, c + r * c_stride + v * lanes);
      }
    }
  }
}

using TileKernel = void (*)(const Tile&);

template <Operands Layout, int... Index>
constexpr std::array<TileKernel, sizeof...(Index)> tile_kernels(std::integer_sequence<int, Index...> /*all*/) {
  return {
      multiply_tile<std::min(Index % max_rows + 1, tile_rows(Index / max_rows + 1)), Index / max_rows + 1, Layout>...};
}

constexpr std::int64_t padded(std::int64_t count) { return (count + lanes - 1) & -lanes; }

/// Hands out the memory that is needed next, as a run of cache lines for each tile to prefetch.
struct Prefetches {
  const float* first = nullptr;
  /// The lines lie so far apart, and so many make a column. Each further column is one line to the right.
  std::int64_t stride = 0;
  std::int64_t height = 0;
  std::int64_t columns = 0;
  std::int64_t done = 0;

  void give(Tile& tile, std::int64_t count) {
    tile.prefetch = columns > 0 ? first + done * stride : nullptr;
    tile.prefetch_stride = stride;
    done += count;
    if (columns <= 0 || done < height) return;
    done = 0;
    first += cache_line_floats;
    --columns;
  }
};

/// Covers `rows` rows of one panel with tiles of nearly equal height, which prefetch `next`. With a
/// `strip_size`, a is in strips.
template <bool Transposed>
HWY_INLINE void multiply_panel(Tile tile, std::int64_t rows, Prefetches& next, std::int64_t strip_size = 0) {
  static constexpr auto kernels = tile_kernels<Transposed ? Operands::transposed : Operands::plain>(
      std::make_integer_sequence<int, max_rows * panel_vectors>());
  const auto vectors = static_cast<int>((tile.columns + lanes - 1) / lanes);
  const std::int64_t max_height = strip_size > 0 ? strip_width : tile_rows(vectors);
  const bool is_packed = strip_size > 0 && tile.b_stride == panel_width && vectors == panel_vectors;
  constexpr int period = prefetch_period(Transposed ? Operands::transposed : Operands::plain);
  while (rows > 0) {
    std::int64_t height = std::min(rows, max_height);
    // The last two tiles share their rows evenly, since a very short tile is slow.
    if (rows > max_height && rows < 2 * max_height && strip_size == 0) height = (rows + 1) / 2;
    next.give(tile, (tile.depth + period - 1) / period);
    if (Transposed && is_packed && height == strip_width) {
      multiply_tile<strip_width, panel_vectors, Operands::packed>(tile);
    } else {
      kernels[static_cast<std::size_t>((vectors - 1) * max_rows + height - 1)](tile);
    }
    tile.a += strip_size > 0 ? strip_size : height * (Transposed ? 1 : tile.a_stride);
    tile.c += height * tile.c_stride;
    if (tile.addend != nullptr) tile.addend += height * tile.addend_stride;
    rows -= height;
  }
}

/// One or two rows have too few accumulators in one panel, and so take several at once. Returns the columns done.
template <int Rows>
HWY_INLINE std::int64_t multiply_few_rows(const Call& call, std::int64_t cursor) {
  constexpr int vectors = 8 / Rows;
  std::int64_t column = 0;
  for (; vectors > panel_vectors && column + vectors * lanes <= call.width; column += vectors * lanes) {
    multiply_tile<Rows, vectors, Operands::plain>(
        {.depth = call.depth,
         .a = call.in[0].at(cursor),
         .a_stride = call.in[0].stride,
         .b = call.weights + column * call.depth,
         .c = call.out.at(cursor) + column,
         .c_stride = call.out.stride,
         .addend = call.in[1].data == nullptr ? nullptr : call.in[1].at(cursor) + column,
         .addend_stride = call.in[1].stride,
         .columns = vectors * lanes,
         .panel_stride = panel_width * call.depth});
  }
  return column;
}

void product(const Call& call, std::int64_t cursor, std::int64_t rows) {
  // A block of the inputs and one of the weights fit in L2 together.
  constexpr std::int64_t depth_block = 512;
  const std::int64_t input_block = caches().l2 * 3 / 4;
  // More floats than this are unlikely to be in cache, and are prefetched.
  const std::int64_t cached_floats = input_block / 2;
  const std::int64_t lines = rows * call.lines;
  const std::int64_t done = lines == 1   ? multiply_few_rows<1>(call, cursor)
                            : lines == 2 ? multiply_few_rows<2>(call, cursor)
                                         : 0;
  if (done == call.width) return;
  const bool prefetches_weights = call.depth * call.width > cached_floats;
  const std::int64_t block_lines =
      lines * call.depth <= input_block ? lines : input_block / std::min(call.depth, depth_block);
  for (std::int64_t line = 0; line < lines; line += block_lines) {
    float* out = call.out.at(cursor) + line * call.out.stride;
    const float* addend = call.in[1].data == nullptr ? nullptr : call.in[1].at(cursor) + line * call.in[1].stride;
    std::int64_t addend_stride = call.in[1].stride;
    std::int64_t begin = 0;
    do {
      const std::int64_t depth = std::min(depth_block, call.depth - begin);
      const float* in = call.in[0].at(cursor) + line * call.in[0].stride + begin;
      const std::int64_t height = std::min(block_lines, lines - line);
      for (std::int64_t column = done; column < call.width; column += panel_width) {
        const std::int64_t columns = std::min(panel_width, call.width - column);
        const float* panel = call.weights + column * call.depth;
        // After the last panel comes the first of the next block.
        const bool is_last = column + columns == call.width;
        const std::int64_t next = is_last ? done : column + columns;
        const std::int64_t next_begin = !is_last ? begin : begin + depth < call.depth ? begin + depth : 0;
        const std::int64_t next_columns = padded(std::min(panel_width, call.width - next));
        // With one tile, only every second line can be asked for; the processor fetches the other of each pair.
        const std::int64_t stride = (height > max_rows ? 1 : 2) * cache_line_floats;
        Prefetches next_weights{call.weights + next * call.depth + next_begin * next_columns, stride,
                                depth * next_columns / stride, prefetches_weights ? 1 : 0};
        multiply_panel<false>({.depth = depth,
                               .a = in,
                               .a_stride = call.in[0].stride,
                               .b = panel + begin * padded(columns),
                               .c = out + column,
                               .c_stride = call.out.stride,
                               .addend = addend == nullptr ? nullptr : addend + column,
                               .addend_stride = addend_stride,
                               .columns = columns,
                               .prefetches_c = lines * call.width > cached_floats},
                              height, next_weights);
      }
      addend = out;
      addend_stride = call.out.stride;
      begin += depth;
    } while (begin < call.depth);
  }
}

void narrow_product(const Call& call, std::int64_t cursor, std::int64_t rows) {
  for (std::int64_t line = 0; line < rows * call.lines; ++line) {
    const float* in = call.in[0].at(cursor) + line * call.in[0].stride;
    for (std::int64_t column = 0; column < call.width; ++column) {
      const float addend = call.in[1].data == nullptr ? 0 : call.in[1].at(cursor)[line * call.in[1].stride + column];
      call.out.at(cursor)[line * call.out.stride + column] =
          sum_of_line<true>(in, call.weights + column * padded(call.depth), call.depth) + addend;
    }
  }
}

struct Matrix {
  const float* data;
  std::int64_t stride;
  std::int64_t width;
};

/// Copies the columns of `x` into strips, each `strip_size` apart, so that a tile reads its own in one sweep.
HWY_FLATTEN HWY_NOINLINE void pack_strips(const Matrix& x, std::int64_t lines, std::int64_t strip_size, float* to) {
  const hn::CappedTag<float, 8> d;
  constexpr auto copy_lanes = static_cast<std::int64_t>(hn::MaxLanes(d));
  const auto copy = [&](std::int64_t width) HWY_ATTR {
    for (std::int64_t line = 0; line < lines; ++line) {
      const float* from = x.data + line * x.stride;
      float* strip_line = to + line * strip_width;
      // What a vector writes beyond its strip's line, the next line replaces.
      HWY_UNROLL(8)
      for (std::int64_t column = 0; column < width; column += strip_width, strip_line += strip_size) {
        for (std::int64_t i = 0; i < strip_width && (i == 0 || column + i < width); i += copy_lanes)
          hn::StoreU(load_overhanging(d, from + column + i), d, strip_line + i);
      }
    }
  };
  // The usual width is a constant, so that its loop is unrolled.
  return x.width == outer_row_block ? copy(outer_row_block) : copy(x.width);
}

HWY_INLINE void pack_panels(const Matrix& x, std::int64_t lines, float* to) {
  const Floats d;
  const std::int64_t whole = x.width / panel_width * panel_width;
  const std::int64_t last_width = padded(x.width - whole);
  for (std::int64_t line = 0; line < lines; ++line) {
    const float* from = x.data + line * x.stride;
    for (std::int64_t first = 0; first < whole; first += panel_width) {
      HWY_UNROLL(4)
      for (std::int64_t i = 0; i < panel_width; i += lanes)
        hn::StoreU(hn::LoadU(d, from + first + i), d, to + first * lines + line * panel_width + i);
    }
    for (std::int64_t i = 0; i < last_width; i += lanes)
      hn::StoreU(load_overhanging(d, from + whole + i), d, to + whole * lines + line * last_width + i);
  }
}

/// c (+)= the transpose of a, times b, which has at most `outer_column_block` columns and few enough lines to be
/// packed.
void add_outer_block(const Matrix& a, const Matrix& b, std::int64_t lines, float* c, std::int64_t c_stride,
                     bool overwrite, float* scratch) {
  float* const strips = scratch + outer_scratch_size - outer_strips_size;
  // Lines that are far apart, or a power of two apart, would evict one another from the cache and the TLB.
  constexpr std::int64_t long_a_stride = 256;
  constexpr std::int64_t long_b_stride = 64;
  const bool packs_a = a.stride >= long_a_stride && b.width > panel_width;
  const bool packs_b = b.stride > long_b_stride && a.width > strip_width;
  const std::int64_t blocks = std::max<std::int64_t>(1, (lines + outer_depth_block - 1) / outer_depth_block);
  for (std::int64_t row = 0; row < a.width; row += outer_row_block) {
    for (std::int64_t block = 0; block < blocks; ++block) {
      const std::int64_t line = lines * block / blocks;
      const std::int64_t depth = lines * (block + 1) / blocks - line;
      const std::int64_t strip_size = packs_a ? depth * strip_width + cache_line_floats : 0;
      const float* right = b.data + line * b.stride;
      float* panels = scratch + line * padded(b.width);
      if (packs_b && row == 0) pack_panels({right, b.stride, b.width}, depth, panels);
      const Matrix left{a.data + line * a.stride + row, a.stride, std::min(outer_row_block, a.width - row)};
      if (packs_a) pack_strips(left, depth, strip_size, strips);
      // Next come the following lines of a, or after the last, the first lines of its next columns.
      const bool is_last = block + 1 == blocks;
      const std::int64_t next_width = is_last ? std::min(outer_row_block, a.width - row - left.width) : left.width;
      Prefetches next{is_last ? a.data + row + left.width : left.data + depth * a.stride, a.stride, depth,
                      a.stride < long_a_stride ? 0 : (next_width + cache_line_floats - 1) / cache_line_floats};
      for (std::int64_t column = 0; column < b.width; column += panel_width) {
        float* out = c + row * c_stride + column;
        const std::int64_t columns = std::min(panel_width, b.width - column);
        // A gradient's accumulators are too many to stay in cache from one chunk to the next, so c is prefetched too.
        multiply_panel<true>({.depth = depth,
                              .a = packs_a ? strips : left.data,
                              .a_stride = packs_a ? strip_width : left.stride,
                              .b = packs_b ? panels + column * depth : right + column,
                              .b_stride = packs_b ? padded(columns) : b.stride,
                              .c = out,
                              .c_stride = c_stride,
                              .addend = overwrite && block == 0 ? nullptr : out,
                              .addend_stride = c_stride,
                              .columns = columns,
                              .prefetches_c = block == 0},
                             left.width, next, strip_size);
      }
    }
  }
}

/// The same for any sizes. c is read once for as many lines of b as stay in L2.
void add_outer_products(const Matrix& a, const Matrix& b, std::int64_t lines, float* c, std::int64_t c_stride,
                        bool overwrite, float* scratch) {
  const std::int64_t room = std::min(caches().l2 / 2, outer_scratch_size - outer_strips_size);
  for (std::int64_t first = 0; first < b.width; first += outer_column_block) {
    const std::int64_t width = std::min(outer_column_block, b.width - first);
    const std::int64_t most = std::max(outer_depth_block, room / padded(width));
    const std::int64_t blocks = std::max<std::int64_t>(1, (lines + most - 1) / most);
    for (std::int64_t block = 0; block < blocks; ++block) {
      const std::int64_t line = lines * block / blocks;
      add_outer_block({a.data + line * a.stride, a.stride, a.width},
                      {b.data + line * b.stride + first, b.stride, width}, lines * (block + 1) / blocks - line,
                      c + first, c_stride, overwrite && block == 0, scratch);
    }
  }
}

void outer_product(const Call& call, std::int64_t cursor, std::int64_t rows) {
  const Matrix a{call.in[0].at(cursor), call.in[0].stride, call.depth};
  const Matrix b{call.in[1].at(cursor), call.in[1].stride, call.width};
  const std::int64_t lines = rows * call.lines;
  float* out = call.out.at(cursor);
  if (2 * b.width > lanes || a.width < lanes)
    return add_outer_products(a, b, lines, out, call.out.stride, call.overwrite, call.scratch);
  // So few columns would leave most lanes idle: compute the transpose instead, a strip at a time.
  constexpr std::int64_t strip = 128;
  HWY_ALIGN float transposed[strip * lanes];
  for (std::int64_t first = 0; first < a.width; first += strip) {
    const std::int64_t count = std::min(strip, a.width - first);
    add_outer_products(b, {a.data + first, a.stride, count}, lines, transposed, strip, true, call.scratch);
    for (std::int64_t row = 0; row < count; ++row) {
      float* to = out + (first + row) * call.out.stride;
      for (std::int64_t column = 0; column < b.width; ++column) {
        to[column] = (call.overwrite ? 0 : to[column]) + transposed[column * strip + row];
      }
    }
  }
}

}  // namespace

bool has_multiply_add() { return HWY_NATIVE_FMA != 0; }

const ProductKernels* product_kernel_table() {
  static constexpr ProductKernels table{lanes, panel_width, product, narrow_product, outer_product};
  return &table;
}

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gyre::cpu {

HWY_EXPORT(product_kernel_table);
HWY_EXPORT(has_multiply_add);

bool has_tuned_products() { return HWY_DYNAMIC_DISPATCH(has_multiply_add)(); }

const ProductKernels& product_kernels() { return *HWY_DYNAMIC_DISPATCH(product_kernel_table)(); }

}  // namespace gyre::cpu
#endif
