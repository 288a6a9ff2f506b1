#include "runtime/cpu/packing.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/parallel.hpp"

namespace gyre::cpu {
namespace {

/// A panel's line is so short that calling the C library would take longer than the copy. The lines that follow these
/// are prefetched.
void copy_lines(float* to, std::int64_t to_stride, const float* from, std::int64_t from_stride, std::int64_t depth,
                std::int64_t columns) {
  for (std::int64_t k = 0; k < depth; ++k, to += to_stride, from += from_stride) {
    std::int64_t i = 0;
    for (; i + cache_line_floats <= columns; i += cache_line_floats) {
      __builtin_prefetch(from + depth * from_stride + i, 0, 2);
      __builtin_prefetch(to + depth * to_stride + i, 1, 2);
      std::memcpy(to + i, from + i, cache_line_floats * sizeof(float));
    }
    std::copy(from + i, from + columns, to + i);
  }
}

/// Four rows by four columns at a time, which compilers turn into shuffles.
void copy_transposed(float* __restrict to, std::int64_t to_stride, const float* __restrict from,
                     std::int64_t from_stride, std::int64_t depth, std::int64_t columns) {
  constexpr std::int64_t side = 4;
  for (std::int64_t first = 0; first < columns; first += cache_line_floats) {
    const std::int64_t last = std::min(columns, first + cache_line_floats);
    for (std::int64_t k = 0; k < depth; k += side) {
      // The next columns, and the next panel, lie in lines that the processor would ask for too late.
      for (std::int64_t i = 0; i < side; ++i) {
        __builtin_prefetch(from + (last + k % cache_line_floats + i) * from_stride + k, 0, 2);
        __builtin_prefetch(to + (depth + k + i) * to_stride + first, 1, 2);
      }
      std::int64_t column = first;
      for (; k + side <= depth && column + side <= last; column += side) {
        float block[side][side];
#pragma GCC unroll 16
        for (std::int64_t i = 0; i < side * side; ++i)
          block[i / side][i % side] = from[(column + i / side) * from_stride + k + i % side];
#pragma GCC unroll 16
        for (std::int64_t i = 0; i < side * side; ++i)
          to[(k + i / side) * to_stride + column + i % side] = block[i % side][i / side];
      }
      for (; column < last; ++column) {
        for (std::int64_t row = k; row < std::min(depth, k + side); ++row)
          to[row * to_stride + column] = from[column * from_stride + row];
      }
    }
  }
}

}  // namespace

PackedWeights::PackedWeights(const ProductWeights& weights, Slots& slots, const ProductKernels& kernels)
    : kernels_(kernels),
      depth_(slots.size(weights.depth)),
      columns_(slots.size(weights.columns)),
      matrices_(weights.matrices) {
  for (const ProductWeights::Piece& p : weights.pieces) {
    pieces_.push_back(
        {&slots[p.tensor],
         {slots.size(p.offset), slots.size(p.depth_stride), slots.size(p.column_stride), slots.size(p.depth_begin),
          slots.size(p.depth), slots.size(p.column_begin), slots.size(p.columns)}});
  }
}

void PackedWeights::adopt(const Tensor& packed) {
  packed_ = packed;
  is_packed_ = true;
}

const float* PackedWeights::current(int threads, Estimate* cost) {
  for (Piece& piece : pieces_) {
    is_packed_ = is_packed_ && piece.stamp == piece.source->stamp;
    piece.stamp = piece.source->stamp;
  }
  if (!is_packed_) {
    pack(threads);
    const auto floats = static_cast<double>(packed_.size());
    if (cost != nullptr) *cost += evenly_shared(0, 8 * floats, useful_threads(floats / 2, threads));
  }
  is_packed_ = true;
  return elements<float>(packed_);
}

void PackedWeights::pack(int threads) {
  const std::int64_t depth = depth_();
  const std::int64_t columns = columns_();
  for (Piece& piece : pieces_) {
    const Rectangle<Size>& s = piece.sizes;
    piece.rectangle = {s.offset(), s.depth_stride(), s.column_stride(), s.depth_begin(),
                       s.depth(),  s.column_begin(), s.columns()};
  }
  const std::int64_t size = kernels_.packed_size(depth, columns) * matrices_;
  TensorStorage::resize(packed_, float32, {&size, 1});
  for (std::int64_t matrix = 0; matrix < matrices_; ++matrix) {
    pack_matrix(elements<float>(packed_) + matrix * (size / matrices_), depth, columns, threads);
    for (Piece& piece : pieces_) piece.rectangle.offset += depth * columns;
  }
}

void PackedWeights::pack_matrix(float* out, std::int64_t depth, std::int64_t columns, int threads) const {
  if (kernels_.int8 != nullptr) return pack_int8_matrix(out, depth, columns, threads);
  if (kernels_.is_narrow(depth, columns)) return pack_block({0, depth}, {0, columns}, out, 1, kernels_.padded(depth));
  const std::int64_t panel = kernels_.panel_width;
  // The source is read in its own order: a few of its lines at a time, or else, if it is transposed, panel by panel.
  const bool by_lines = pieces_[0].rectangle.column_stride == 1 && panel < columns;
  const std::int64_t band = by_lines ? 16 : std::max<std::int64_t>(1, depth);
  const std::int64_t panels = (columns + panel - 1) / panel;
  const std::int64_t blocks = (depth + band - 1) / band * panels;
  const int parts = useful_threads(static_cast<double>(depth * columns) / 2, threads);
  in_parallel(parts, [&](int part) {
    for (std::int64_t block = part_begin(blocks, part, parts); block < part_begin(blocks, part + 1, parts); ++block) {
      const Range lines{block / panels * band, std::min(depth, (block / panels + 1) * band)};
      const Range range{block % panels * panel, std::min(columns, (block % panels + 1) * panel)};
      const std::int64_t width = kernels_.padded(range.end - range.begin);
      float* to = out + range.begin * depth;
      if (width != range.end - range.begin) std::fill(to + lines.begin * width, to + lines.end * width, 0.0F);
      pack_block(lines, range, to, width, 1);
    }
  });
}

void PackedWeights::pack_int8_matrix(float* out, std::int64_t depth, std::int64_t columns, int threads) const {
  const std::int64_t panel = kernels_.panel_width;
  const int parts = useful_threads(static_cast<double>(depth * columns), threads);
  in_parallel(parts, [&](int part) {
    std::vector<float> lines(std::min(panel, columns) * depth);
    const std::int64_t end = part_begin(columns, part + 1, parts, panel);
    for (std::int64_t first = part_begin(columns, part, parts, panel); first < end; first += panel) {
      const std::int64_t count = std::min(panel, end - first);
      pack_block({0, depth}, {first, first + count}, lines.data(), 1, depth);
      kernels_.int8->pack_panel(lines.data(), depth, count, out + first * kernels_.column_size(depth));
    }
  });
}

void PackedWeights::pack_block(Range lines, Range columns, float* out, std::int64_t depth_stride,
                               std::int64_t column_stride) const {
  for (const Piece& piece : pieces_) {
    const Rectangle<std::int64_t>& source = piece.rectangle;
    const std::int64_t from_depth_stride = source.depth_stride;
    const std::int64_t from_column_stride = source.column_stride;
    const std::int64_t first_line = std::max(lines.begin, source.depth_begin);
    const std::int64_t depth = std::min(lines.end, source.depth_begin + source.depth) - first_line;
    const std::int64_t first = std::max(columns.begin, source.column_begin);
    const std::int64_t count = std::min(columns.end, source.column_begin + source.columns) - first;
    if (count <= 0 || depth <= 0) continue;
    const float* from = elements<float>(piece.source->tensor) + source.offset +
                        (first_line - source.depth_begin) * from_depth_stride +
                        (first - source.column_begin) * from_column_stride;
    float* to = out + first_line * depth_stride + (first - columns.begin) * column_stride;
    if (column_stride == 1 && from_column_stride == 1) {
      copy_lines(to, depth_stride, from, from_depth_stride, depth, count);
    } else if (column_stride == 1) {
      copy_transposed(to, depth_stride, from, from_column_stride, depth, count);
    } else {
      for (std::int64_t column = 0; column < count; ++column) {
        for (std::int64_t k = 0; k < depth; ++k)
          to[column * column_stride + k] = from[column * from_column_stride + k * from_depth_stride];
      }
    }
  }
}

}  // namespace gyre::cpu
