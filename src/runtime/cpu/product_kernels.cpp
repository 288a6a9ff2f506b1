// Matrix products, on tiles that stay in registers.
#include <algorithm>
#include <utility>

#include "runtime/cpu/kernels.hpp"
#include "runtime/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/product_kernels.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/reductions-inl.hpp"
#include "runtime/cpu/transfers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gyre::cpu::HWY_NAMESPACE {
namespace {

constexpr bool has_32_registers = HWY_ARCH_X86 ? HWY_TARGET <= HWY_AVX3 : HWY_TARGET != HWY_SCALAR;
constexpr int panel_vectors = has_32_registers ? 4 : 2;
constexpr std::int64_t panel_width = panel_vectors * lanes;
constexpr int most_rows = has_32_registers ? 8 : 6;

/// The rows of a full tile.
constexpr int strip_width = 6;

constexpr int tile_rows(int vectors) { return vectors == panel_vectors ? strip_width : most_rows; }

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
  /// At each step along the depth, the cache line here is fetched, and this moves on by its stride. Null for none.
  const float* upcoming = nullptr;
  std::int64_t upcoming_stride = 16;
  std::int64_t panel_stride = 0;
  /// Whether c is likely to be far from the processor.
  bool fetches_c = false;
};

template <int Rows, int Vectors, bool Transposed>
HWY_INLINE void add_step(Vector (&totals)[Rows][Vectors], const float* a, std::int64_t a_stride, const float* b,
                         std::int64_t panel_stride) {
  const Floats d;
  Vector row_of_b[Vectors];
  HWY_UNROLL(8)
  for (int v = 0; v < Vectors; ++v)
    row_of_b[v] = load_overhanging(d, b + v / panel_vectors * panel_stride + v % panel_vectors * lanes);
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r) {
    const Vector factor = hn::Set(d, a[Transposed ? r : r * a_stride]);
    HWY_UNROLL(8)
    for (int v = 0; v < Vectors; ++v) totals[r][v] = hn::MulAdd(factor, row_of_b[v], totals[r][v]);
  }
}

template <int Rows, int Vectors, bool Transposed>
void multiply_tile(const Tile& tile) {
  const Floats d;
  // A small tile has too few sums to hide a multiply-add's latency, so it keeps several of each.
  constexpr int ways = Rows * Vectors <= 2 ? 4 : Rows * Vectors <= 4 ? 2 : 1;
  Vector totals[ways][Rows][Vectors];
  HWY_UNROLL(32)
  for (int i = 0; i < ways * Rows * Vectors; ++i)
    totals[i / (Rows * Vectors)][i / Vectors % Rows][i % Vectors] = hn::Zero(d);

  if (tile.fetches_c) {
    HWY_UNROLL(32)
    for (int i = 0; i < Rows * Vectors; ++i)
      __builtin_prefetch(tile.c + i / Vectors * tile.c_stride + i % Vectors * lanes, 1, 3);
  }
  const float* a = tile.a;
  const float* b = tile.b;
  const std::int64_t a_stride = tile.a_stride;
  const std::int64_t a_step = Transposed ? a_stride : 1;
  const std::int64_t b_step = Transposed ? tile.b_stride : std::min(Vectors, panel_vectors) * lanes;
  const std::int64_t panel_stride = tile.panel_stride;

  std::int64_t left = tile.depth;
  if (const float* upcoming = tile.upcoming; ways > 1 || upcoming == nullptr) {
    for (; left >= ways; left -= ways) {
      HWY_UNROLL(4)
      for (int way = 0; way < ways; ++way, a += a_step, b += b_step)
        add_step<Rows, Vectors, Transposed>(totals[way], a, a_stride, b, panel_stride);
    }
    for (; ways > 1 && left > 0; --left, a += a_step, b += b_step)
      add_step<Rows, Vectors, Transposed>(totals[0], a, a_stride, b, panel_stride);
  } else {
    for (; left > 0; --left, a += a_step, b += b_step, upcoming += Transposed ? tile.upcoming_stride : 16) {
      __builtin_prefetch(upcoming, 0, 2);
      add_step<Rows, Vectors, Transposed>(totals[0], a, a_stride, b, panel_stride);
    }
  }

  const std::int64_t last_lanes = tile.columns - (Vectors - 1) * lanes;
  const float* addend = tile.addend;
  float* c = tile.c;
  const std::int64_t addend_stride = tile.addend_stride;
  const std::int64_t c_stride = tile.c_stride;
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r) {
    HWY_UNROLL(8)
    for (int v = 0; v < Vectors; ++v) {
      Vector total = totals[0][r][v];
      if constexpr (ways > 1) total = hn::Add(total, totals[1][r][v]);
      if constexpr (ways > 2) total = hn::Add(total, hn::Add(totals[2][r][v], totals[3][r][v]));
      if (addend != nullptr) total = hn::Add(total, load_overhanging(d, addend + r * addend_stride + v * lanes));
      if (v + 1 < Vectors || last_lanes == lanes) {
        hn::StoreU(total, d, c + r * c_stride + v * lanes);
      } else {
        store_first(total, d, last_lanes, c + r * c_stride + v * lanes);
      }
    }
  }
}

using TileKernel = void (*)(const Tile&);

template <bool Transposed, int... Index>
constexpr std::array<TileKernel, sizeof...(Index)> tile_kernels(std::integer_sequence<int, Index...> /*all*/) {
  return {multiply_tile<std::min(Index % most_rows + 1, tile_rows(Index / most_rows + 1)), Index / most_rows + 1,
                        Transposed>...};
}

constexpr std::int64_t padded(std::int64_t count) { return (count + lanes - 1) & -lanes; }

/// Covers `rows` rows of one panel with tiles of nearly equal height. Meanwhile it fetches `upcoming_size` floats of
/// the next weights, or if transposed, that many columns of the next inputs. With a `strip_size`, a is in strips.
template <bool Transposed>
HWY_INLINE void multiply_panel(Tile tile, std::int64_t rows, std::int64_t upcoming_size, std::int64_t strip_size = 0) {
  static constexpr auto kernels =
      tile_kernels<Transposed>(std::make_integer_sequence<int, most_rows * panel_vectors>());
  const auto vectors = static_cast<int>((tile.columns + lanes - 1) / lanes);
  const std::int64_t tallest = strip_size > 0 ? strip_width : tile_rows(vectors);
  for (const float* upcoming = tile.upcoming; rows > 0;) {
    const std::int64_t height = rows <= tallest                         ? rows
                                : rows < 2 * tallest && strip_size == 0 ? (rows + 1) / 2
                                                                        : tallest;
    tile.upcoming = upcoming_size > 0 ? upcoming : nullptr;
    kernels[static_cast<std::size_t>((vectors - 1) * most_rows + height - 1)](tile);
    tile.a += strip_size > 0 ? strip_size : height * (Transposed ? 1 : tile.a_stride);
    tile.c += height * tile.c_stride;
    if (tile.addend != nullptr) tile.addend += height * tile.addend_stride;
    const std::int64_t fetched = Transposed ? 16 : 16 * tile.depth;
    upcoming += fetched;
    upcoming_size -= fetched;
    rows -= height;
  }
}

/// So few rows have too few sums in one panel, and take several at once. Returns the columns that it has done.
template <int Rows>
HWY_INLINE std::int64_t multiply_few_rows(const Call& call, std::int64_t cursor) {
  constexpr int vectors = 8 / Rows;
  std::int64_t column = 0;
  for (; vectors > panel_vectors && column + vectors * lanes <= call.width; column += vectors * lanes) {
    multiply_tile<Rows, vectors, false>(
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
  // A block of the inputs and one of the weights fit in the second cache together.
  constexpr std::int64_t depth_block = 512;
  constexpr std::int64_t input_block = 96 * 1024;
  constexpr std::int64_t near_floats = 48 * 1024;
  const std::int64_t lines = rows * call.lines;
  const std::int64_t done = lines == 1   ? multiply_few_rows<1>(call, cursor)
                            : lines == 2 ? multiply_few_rows<2>(call, cursor)
                                         : 0;
  if (done == call.width) return;
  const bool weights_are_far = call.depth * call.width > near_floats;
  const std::int64_t block_lines =
      lines * call.depth <= input_block ? lines : input_block / std::min(call.depth, depth_block);
  for (std::int64_t line = 0; line < lines; line += block_lines) {
    float* out = call.out.at(cursor) + line * call.out.stride;
    const float* addend = call.in[1].data == nullptr ? nullptr : call.in[1].at(cursor) + line * call.in[1].stride;
    std::int64_t addend_stride = call.in[1].stride;
    std::int64_t begin = 0;
    do {
      const std::int64_t depth = std::min(depth_block, call.depth - begin);
      for (std::int64_t column = done; column < call.width; column += panel_width) {
        const std::int64_t columns = std::min(panel_width, call.width - column);
        const float* panel = call.weights + column * call.depth;
        const std::int64_t next_columns =
            padded(std::clamp<std::int64_t>(call.width - column - columns, 0, panel_width));
        multiply_panel<false>({.depth = depth,
                               .a = call.in[0].at(cursor) + line * call.in[0].stride + begin,
                               .a_stride = call.in[0].stride,
                               .b = panel + begin * padded(columns),
                               .c = out + column,
                               .c_stride = call.out.stride,
                               .addend = addend == nullptr ? nullptr : addend + column,
                               .addend_stride = addend_stride,
                               .columns = columns,
                               .upcoming = panel + padded(columns) * call.depth + begin * next_columns,
                               .fetches_c = lines * call.width > near_floats},
                              std::min(block_lines, lines - line), weights_are_far ? depth * next_columns : 0);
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
HWY_INLINE void pack_strips(const Matrix& x, std::int64_t lines, std::int64_t strip_size, float* to) {
  const hn::CappedTag<float, 8> d;
  constexpr auto step = static_cast<std::int64_t>(hn::MaxLanes(d));
  for (std::int64_t line = 0; line < lines; ++line) {
    const float* from = x.data + line * x.stride;
    float* place = to + line * strip_width;
    // What a vector writes beyond its strip's line, the next line replaces.
    for (std::int64_t column = 0; column < x.width; column += strip_width, place += strip_size) {
      for (std::int64_t i = 0; i < strip_width && column + i < x.width; i += step)
        hn::StoreU(load_overhanging(d, from + column + i), d, place + i);
    }
  }
}

HWY_INLINE void pack_panels(const Matrix& x, std::int64_t lines, float* to) {
  const Floats d;
  for (std::int64_t first = 0; first < x.width; first += panel_width) {
    const std::int64_t width = padded(std::min(panel_width, x.width - first));
    for (std::int64_t line = 0; line < lines; ++line, to += width) {
      for (std::int64_t i = 0; i < width; i += lanes)
        hn::StoreU(load_overhanging(d, x.data + line * x.stride + first + i), d, to + i);
    }
  }
}

/// c (+)= the transpose of a, times b.
void add_outer_products(const Matrix& a, const Matrix& b, std::int64_t lines, float* c, std::int64_t c_stride,
                        bool overwrite, float* scratch) {
  float* const strips = scratch + outer_column_block * outer_depth_block;
  // Lines that are far apart, or a power of two apart, would push one another out of the cache.
  const bool packs_a = a.stride >= 256 && b.width > panel_width;
  const bool packs_b = b.stride > 64 && a.width > strip_width;
  const std::int64_t blocks = std::max<std::int64_t>(1, (lines + outer_depth_block - 1) / outer_depth_block);
  for (std::int64_t block = 0; block < blocks; ++block, overwrite = false) {
    const std::int64_t line = lines * block / blocks;
    const std::int64_t depth = lines * (block + 1) / blocks - line;
    const std::int64_t strip_size = packs_a ? depth * strip_width + 16 : 0;
    for (std::int64_t first = 0; first < b.width; first += outer_column_block) {
      const std::int64_t width = std::min(outer_column_block, b.width - first);
      const float* right = b.data + line * b.stride + first;
      if (packs_b) pack_panels({right, b.stride, width}, depth, scratch);
      for (std::int64_t row = 0; row < a.width; row += outer_row_block) {
        const Matrix left{a.data + line * a.stride + row, a.stride, std::min(outer_row_block, a.width - row)};
        if (packs_a) pack_strips(left, depth, strip_size, strips);
        for (std::int64_t column = 0; column < width; column += panel_width) {
          float* out = c + row * c_stride + first + column;
          const std::int64_t columns = std::min(panel_width, width - column);
          // A gradient's sums are too many to stay near between one chunk and the next.
          multiply_panel<true>({.depth = depth,
                                .a = packs_a ? strips : left.data,
                                .a_stride = packs_a ? strip_width : left.stride,
                                .b = packs_b ? scratch + column * depth : right + column,
                                .b_stride = packs_b ? padded(columns) : b.stride,
                                .c = out,
                                .c_stride = c_stride,
                                .addend = overwrite ? nullptr : out,
                                .addend_stride = c_stride,
                                .columns = columns,
                                .upcoming = left.data + outer_row_block,
                                .upcoming_stride = a.stride,
                                .fetches_c = true},
                               left.width,
                               column + columns == width && a.stride >= 256
                                   ? std::min(outer_row_block + 15, a.width - row - outer_row_block)
                                   : 0,
                               strip_size);
        }
      }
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

const ProductKernels* product_kernel_table() {
  static constexpr ProductKernels table{lanes, panel_width, product, narrow_product, outer_product};
  return &table;
}

}  // namespace gyre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gyre::cpu {

HWY_EXPORT(product_kernel_table);

const ProductKernels& product_kernels() { return *HWY_DYNAMIC_DISPATCH(product_kernel_table)(); }

}  // namespace gyre::cpu
#endif
