// The part of the int8 GEMM that is the same for all instruction sets. int8_gemm.cpp includes it once for each, after:
//
//   lanes, panel_vectors, tile_rows    the size of a vector, and of a tile of the result that fits in the registers
//   name                               for messages
//   Ints, Floats                       vectors of 32-bit lanes
//   input_offset                       added to each rounded input, for an instruction that takes those unsigned
//   add_dots(sums, inputs, weights)    adds to each lane the dot product of its four bytes of each
//   store_rounded(x, bytes)            rounds each lane, adds `input_offset`, and stores a byte for each

constexpr std::int64_t panel_width = panel_vectors * lanes;

inline std::int64_t padded(std::int64_t columns) { return (columns + lanes - 1) / lanes * lanes; }

/// The first `count` lanes, and zeros.
template <class Vector>
inline Vector load(const float* from, std::int64_t count = lanes) {
  if (count >= lanes) {
    Vector whole;
    std::memcpy(&whole, from, sizeof whole);
    return whole;
  }
  Vector part{};
  std::memcpy(&part, from, count * sizeof(float));
  return part;
}

inline void store(Floats x, float* to, std::int64_t count) {
  if (count >= lanes) {
    std::memcpy(to, &x, sizeof x);
  } else {
    const Floats part = x;
    std::memcpy(to, &part, count * sizeof(float));
  }
}

/// Gives the scale. It writes at least `lanes` bytes.
inline float round_line(const float* values, std::int64_t count, std::uint8_t* bytes) {
  // The last vector overlaps the one before it. Magnitudes compare as their bits do, with NaN the greatest.
  const std::int64_t last = std::max<std::int64_t>(0, count - lanes);
  const auto tail = load<Ints>(values + last, count);
  Ints largest = tail & 0x7fffffff;
  for (std::int64_t i = 0; i < last; i += lanes) {
    const Ints magnitudes = load<Ints>(values + i) & 0x7fffffff;
    largest = largest > magnitudes ? largest : magnitudes;
  }
  auto bits = std::bit_cast<std::int32_t>(1e-30F);
  for (int lane = 0; lane < lanes; ++lane) bits = largest[lane] > bits ? largest[lane] : bits;
  const auto range = std::bit_cast<float>(bits);
  const float factor = 127 / range;
  for (std::int64_t i = 0; i < last; i += lanes) store_rounded(load<Floats>(values + i) * factor, bytes + i);
  store_rounded(reinterpret_cast<Floats>(tail) * factor, bytes + last);
  return bits < 0x7f800000 ? range / 127 : std::numeric_limits<float>::quiet_NaN();
}

inline void pack_panel(const float* lines, std::int64_t depth, std::int64_t columns, float* panel) {
  const std::int64_t width = padded(columns);
  const std::int64_t quads = (depth + 3) / 4;
  std::fill_n(panel, width * int8_words_per_column(depth), 0.0F);
  std::vector<std::uint8_t> bytes(4 * quads + lanes);
  for (std::int64_t column = 0; column < columns; ++column) {
    panel[quads * width + column] = round_line(lines + column * depth, depth, bytes.data());
    std::int64_t sum = 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      bytes[k] -= input_offset;
      sum += static_cast<std::int8_t>(bytes[k]);
    }
    std::fill(bytes.begin() + depth, bytes.end(), 0);
    for (std::int64_t quad = 0; quad < quads; ++quad) std::memcpy(panel + quad * width + column, &bytes[4 * quad], 4);
    // This takes the inputs' offset out again. Sums wrap around on the way, and end in range.
    const auto start = static_cast<std::int32_t>(-input_offset * sum);
    std::memcpy(panel + (quads + 1) * width + column, &start, 4);
  }
}

/// Scales and stores the first `count` lanes of one vector of a tile.
[[gnu::always_inline]] inline void finish(const Int8Tile& tile, std::int64_t row, std::int64_t vector, Ints sums,
                                          const float* scales, std::int64_t count) {
  const std::int64_t column = vector * lanes;
  Floats y =
      __builtin_convertvector(sums, Floats) * load<Floats>(scales + column) * tile.rows[row * tile.row_stride - 1];
  if (tile.addend != nullptr) y += load<Floats>(tile.addend + row * tile.addend_stride + column, count);
  store(y, tile.out + row * tile.out_stride + column, count);
}

/// A few rows by one panel.
template <int Rows, int Vectors>
[[gnu::noinline]] void multiply_tile(const Int8Tile& tile) {
  constexpr std::int64_t width = Vectors * lanes;
  const std::int64_t quads = tile.quads;
  const float* weights = tile.panel;
  const float* rows[Rows];
  Ints sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    rows[r] = tile.rows + r * tile.row_stride;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) sums[r][v] = load<Ints>(weights + (quads + 1) * width + v * lanes);
  }
  const std::int64_t ahead = tile.prefetch_distance;
#pragma GCC unroll 2
  for (std::int64_t quad = 0; quad < quads; ++quad, weights += width) {
    if (Rows > 2) __builtin_prefetch(weights + ahead, 0, 2);
    Ints line[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) line[v] = load<Ints>(weights + v * lanes);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      std::int32_t four = 0;
      std::memcpy(&four, rows[r] + quad, sizeof four);
      const Ints inputs = Ints{} + four;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) add_dots(sums[r][v], inputs, line[v]);
    }
  }
  const Int8Tile own = tile;
  // A last vector that is partly filled calls the C library, and so waits until the other sums have left the registers.
  Ints partial[Rows] = {};
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      if (v + 1 < Vectors || own.columns == width) {
        finish(own, r, v, sums[r][v], weights, lanes);
      } else {
        partial[r] = sums[r][v];
      }
    }
  }
  for (int r = 0; own.columns < width && r < Rows; ++r)
    finish(own, r, Vectors - 1, partial[r], weights, own.columns % lanes);
}

template <std::size_t... Index>
constexpr auto tiles_by_size(std::index_sequence<Index...> /*indices*/) {
  return std::array{&multiply_tile<Index / panel_vectors + 1, Index % panel_vectors + 1>...};
}

inline void multiply(const Int8Product& p) {
  static constexpr auto tiles = tiles_by_size(std::make_index_sequence<std::size_t{tile_rows} * panel_vectors>());
  const std::int64_t quads = (p.depth + 3) / 4;
  const std::int64_t column_size = int8_words_per_column(p.depth);
  // Each rounded row follows its scale.
  const std::int64_t row_stride = 1 + std::max<std::int64_t>(quads, lanes / 4);
  const std::int64_t block = int8_scratch_size / row_stride;
  for (std::int64_t first = 0; first < p.rows; first += block) {
    const std::int64_t rows = std::min(block, p.rows - first);
    for (std::int64_t row = 0; row < rows; ++row) {
      float* own = p.scratch + row * row_stride;
      *own = round_line(p.in + (first + row) * p.in_stride, p.depth, reinterpret_cast<std::uint8_t*>(own + 1));
    }
    const std::int64_t strips = (rows + tile_rows - 1) / tile_rows;
    const std::int64_t height = rows / strips;
    const std::int64_t taller_strips = rows % strips;
    for (std::int64_t column = 0; column < p.columns; column += panel_width) {
      const std::int64_t columns = std::min(panel_width, p.columns - column);
      for (std::int64_t strip = 0, row = 0; strip < strips; ++strip) {
        const std::int64_t count = height + (strip < taller_strips ? 1 : 0);
        // The strips take turns to prefetch a cache line of each line of the next panel.
        tiles[(count - 1) * panel_vectors + (columns - 1) / lanes](
            {.quads = quads,
             .columns = columns,
             .rows = p.scratch + row * row_stride + 1,
             .row_stride = row_stride,
             .panel = p.weights + column * column_size,
             .prefetch_distance = panel_width * column_size + strip * 16 % panel_width,
             .addend = p.addend == nullptr ? nullptr : p.addend + (first + row) * p.addend_stride + column,
             .addend_stride = p.addend_stride,
             .out = p.out + (first + row) * p.out_stride + column,
             .out_stride = p.out_stride});
        row += count;
      }
    }
  }
}

constexpr Int8Gemm gemm{name, lanes, panel_width, pack_panel, multiply};
