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

constexpr int tile_rows(int vectors) { return vectors == panel_vectors ? 6 : most_rows; }

/// c = addend + a b, for a few rows of c and one panel of its columns.
struct Tile {
  std::int64_t depth;
  const float* a;
  /// Between the rows of a, or if it is transposed between its columns.
  std::int64_t a_stride;
  const float* b;
  std::int64_t b_stride;
  float* c;
  std::int64_t c_stride;
  const float* addend;
  std::int64_t addend_stride;
  std::int64_t columns;
  /// At each step along the depth, the cache line here is fetched, and this moves on by its stride.
  const float* upcoming;
  std::int64_t upcoming_stride = 16;
};

template <int Rows, int Vectors, bool Transposed>
HWY_INLINE void add_step(Vector (&totals)[Rows][Vectors], const float* a, std::int64_t a_stride, const float* b) {
  const Floats d;
  Vector row_of_b[Vectors];
  HWY_UNROLL(4)
  for (int v = 0; v < Vectors; ++v) row_of_b[v] = hn::LoadU(d, b + v * lanes);
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r) {
    const Vector factor = hn::Set(d, a[Transposed ? r : r * a_stride]);
    HWY_UNROLL(4)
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

  if constexpr (Transposed) {
    // A gradient's sums are too many to stay near between one chunk and the next.
    HWY_UNROLL(32)
    for (int i = 0; i < Rows * Vectors; ++i)
      __builtin_prefetch(tile.c + i / Vectors * tile.c_stride + i % Vectors * lanes, 1, 3);
  }
  const float* a = tile.a;
  const float* b = tile.b;
  const float* upcoming = tile.upcoming;
  const std::int64_t a_stride = tile.a_stride;
  const std::int64_t a_step = Transposed ? a_stride : 1;
  const std::int64_t b_stride = tile.b_stride;
  std::int64_t left = tile.depth;
  for (; left >= ways; left -= ways) {
    if constexpr (ways == 1) {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += Transposed ? tile.upcoming_stride : 16;
    }
    HWY_UNROLL(4)
    for (int way = 0; way < ways; ++way, a += a_step, b += b_stride)
      add_step<Rows, Vectors, Transposed>(totals[way], a, a_stride, b);
  }
  if constexpr (ways > 1) {
    for (; left > 0; --left, a += a_step, b += b_stride) add_step<Rows, Vectors, Transposed>(totals[0], a, a_stride, b);
  }

  const std::int64_t last_lanes = tile.columns - (Vectors - 1) * lanes;
  const float* addend = tile.addend;
  float* c = tile.c;
  const std::int64_t addend_stride = tile.addend_stride;
  const std::int64_t c_stride = tile.c_stride;
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) {
      Vector total = totals[0][r][v];
      if constexpr (ways > 1) total = hn::Add(total, totals[1][r][v]);
      if constexpr (ways > 2) total = hn::Add(total, hn::Add(totals[2][r][v], totals[3][r][v]));
      if (addend != nullptr) total = hn::Add(total, hn::LoadU(d, addend + r * addend_stride + v * lanes));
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

/// Covers `rows` rows of one panel with tiles of nearly equal height. Meanwhile it fetches `upcoming_size` floats of
/// the next weights, or if transposed, that many columns of the next inputs.
template <bool Transposed>
HWY_INLINE void multiply_panel(Tile tile, std::int64_t rows, std::int64_t upcoming_size) {
  static constexpr auto kernels =
      tile_kernels<Transposed>(std::make_integer_sequence<int, most_rows * panel_vectors>());
  const auto vectors = static_cast<int>((tile.columns + lanes - 1) / lanes);
  const std::int64_t tallest = tile_rows(vectors);
  while (rows > 0) {
    const std::int64_t height = rows <= tallest ? rows : rows < 2 * tallest ? (rows + 1) / 2 : tallest;
    if (upcoming_size <= 0) {
      tile.upcoming = tile.b;
      tile.upcoming_stride = 0;
    }
    kernels[static_cast<std::size_t>((vectors - 1) * most_rows + height - 1)](tile);
    tile.a += height * (Transposed ? 1 : tile.a_stride);
    tile.c += height * tile.c_stride;
    if (tile.addend != nullptr) tile.addend += height * tile.addend_stride;
    const std::int64_t fetched = Transposed ? 16 : 16 * tile.depth;
    tile.upcoming += fetched;
    upcoming_size -= fetched;
    rows -= height;
  }
}

constexpr std::int64_t padded(std::int64_t count) { return (count + lanes - 1) & -lanes; }

void product(const Call& call, std::int64_t cursor, std::int64_t rows) {
  // A block of the inputs and one of the weights fit in the second cache together.
  constexpr std::int64_t depth_block = 512;
  constexpr std::int64_t input_block = 96 * 1024;
  const std::int64_t lines = rows * call.lines;
  const std::int64_t block_lines =
      lines * call.depth <= input_block ? lines : input_block / std::min(call.depth, depth_block);
  for (std::int64_t line = 0; line < lines; line += block_lines) {
    float* out = call.out.at(cursor) + line * call.out.stride;
    const float* addend = call.in[1].data == nullptr ? nullptr : call.in[1].at(cursor) + line * call.in[1].stride;
    std::int64_t addend_stride = call.in[1].stride;
    std::int64_t begin = 0;
    do {
      const std::int64_t depth = std::min(depth_block, call.depth - begin);
      for (std::int64_t column = 0; column < call.width; column += panel_width) {
        const std::int64_t columns = std::min(panel_width, call.width - column);
        const float* panel = call.weights + column * call.depth;
        const std::int64_t next_columns =
            padded(std::clamp<std::int64_t>(call.width - column - columns, 0, panel_width));
        multiply_panel<false>({depth, call.in[0].at(cursor) + line * call.in[0].stride + begin, call.in[0].stride,
                               panel + begin * padded(columns), padded(columns), out + column, call.out.stride,
                               addend == nullptr ? nullptr : addend + column, addend_stride, columns,
                               panel + padded(columns) * call.depth + begin * next_columns},
                              std::min(block_lines, lines - line), depth * next_columns);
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

/// Lines that are far apart, or a power of two apart, would push one another out of the cache.
HWY_INLINE Matrix gathered(const Matrix& x, std::int64_t lines, float* scratch) {
  if (x.stride < 256) return x;
  for (std::int64_t line = 0; line < lines; ++line)
    copy_words(scratch + line * padded(x.width), 1, x.data + line * x.stride, 1, x.width);
  return {scratch, padded(x.width), x.width};
}

/// c (+)= the transpose of a, times b.
void add_outer_products(const Matrix& a, const Matrix& b, std::int64_t lines, float* c, std::int64_t c_stride,
                        bool overwrite, float* scratch) {
  constexpr std::int64_t most_panels = outer_column_block / panel_width;
  const std::int64_t blocks = std::max<std::int64_t>(1, (lines + outer_depth_block - 1) / outer_depth_block);
  for (std::int64_t block = 0; block < blocks; ++block, overwrite = false) {
    const std::int64_t line = lines * block / blocks;
    const std::int64_t depth = lines * (block + 1) / blocks - line;
    for (std::int64_t first = 0; first < b.width; first += outer_column_block) {
      Matrix panels[most_panels];
      std::int64_t count = 0;
      for (std::int64_t column = first; column < b.width && count < most_panels; column += panel_width, ++count) {
        panels[count] = gathered({b.data + line * b.stride + column, b.stride, std::min(panel_width, b.width - column)},
                                 depth, scratch + count * panel_width * outer_depth_block);
      }
      for (std::int64_t row = 0; row < a.width; row += outer_row_block) {
        const Matrix left =
            gathered({a.data + line * a.stride + row, a.stride, std::min(outer_row_block, a.width - row)}, depth,
                     scratch + outer_column_block * outer_depth_block);
        for (std::int64_t p = 0; p < count; ++p) {
          float* out = c + row * c_stride + first + p * panel_width;
          multiply_panel<true>({depth, left.data, left.stride, panels[p].data, panels[p].stride, out, c_stride,
                                overwrite ? nullptr : out, c_stride, panels[p].width,
                                a.data + line * a.stride + row + outer_row_block, a.stride},
                               left.width,
                               p + 1 == count ? std::min(outer_row_block + 15, a.width - row - outer_row_block) : 0);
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
