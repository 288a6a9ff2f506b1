// A small product as generated code. It is the GEMM kernel's tile, on the same packed weights, with all sizes known. So
// nothing is decided and nothing is called between one tile and the next, which for a narrow layer takes as long as the
// tile itself.
#include "runtime/cpu/codegen/product_code.hpp"

#include <algorithm>

#include "runtime/cpu/codegen/element_code.hpp"
#include "runtime/cpu/kernels.hpp"

namespace gyre::cpu {
namespace {

/// Two units with a latency of four cycles need so many independent sums.
constexpr int sums_in_flight = 8;
constexpr std::int64_t unrolled_depth = 8;

class ProductWriter {
 public:
  ProductWriter(const RowPlan& plan, const RowInstruction& product)
      : depth_(product.weights.depth.value()), columns_(product.result.width.value()) {
    for_each_view(product, [&](const RowView& view) {
      const RowBuffer& buffer = plan.buffer(view);
      views_.push_back(view);
      pointers_.push_back({moves_with_chunk(buffer.storage), has_rows(buffer.storage) ? buffer.size.value() : 0});
    });
    pointers_.push_back({false, 0});
  }

  WrittenKernel write(Assembler& assembler, const RowPlan& plan) {
    assembler.fit_vectors_to(lanes_);
    LoopWriter loops(assembler, plan, pointers_, 0);
    if (product_kernels().is_narrow(depth_, columns_)) {
      loops.for_rows(1, [&] { write_narrow_row(loops); });
      return {loops.finish(), views_};
    }
    for (const int rows : {6, 4, 2, 1})
      loops.for_rows(rows, [&] { write_rows(loops, rows, std::max(panel_vectors_, sums_in_flight / rows)); });
    return {loops.finish(), views_};
  }

 private:
  enum Pointer : std::uint8_t { result, input, addend };

  /// Some rows by some vectors of the result. Each has `ways` sums, which take turns along the depth.
  struct Tile {
    int rows;
    std::int64_t first_column;
    int vectors;
    /// Of the packed weights: the last panel may be narrower.
    int line_width;
    int ways = std::clamp(sums_in_flight / (rows * vectors), 1, 4);

    int registers() const { return ways * rows * vectors; }
    int register_of(int way, int row, int vector) const { return (way * rows + row) * vectors + vector; }
  };

  int weights() const { return static_cast<int>(pointers_.size()) - 1; }

  VectorAddress in_row(Pointer pointer, int row, std::int64_t column, std::int64_t lanes) const {
    return {pointer, row * *pointers_[pointer].row_stride + column,
            static_cast<int>(std::min<std::int64_t>(lanes, lanes_))};
  }

  /// Each column's weights lie together. Past the depth, both operands may hold anything.
  void write_narrow_row(LoopWriter& loops) const {
    VectorCode code;
    for (std::int64_t column = 0; column < columns_; ++column) {
      int sum = code.constant(0);
      for (std::int64_t k = 0; k < depth_; k += lanes_) {
        int factors = code.load(in_row(input, 0, k, depth_ - k));
        int weight = code.load({weights(), column * product_kernels().padded(depth_) + k, lanes_});
        if (k + lanes_ > depth_) {
          const int mask = code.add({.op = VectorOp::first_lanes, .immediate = static_cast<std::uint32_t>(depth_ - k)});
          factors = code.add(VectorOp::bit_and, factors, mask);
          weight = code.add(VectorOp::bit_and, weight, mask);
        }
        sum = code.add(VectorOp::multiply_add, factors, weight, sum);
      }
      sum = reduce_lanes(code, true, {sum}, lanes_);
      if (weights() > addend) sum = code.add(VectorOp::add, sum, code.load(in_row(addend, 0, column, 1)));
      code.store(sum, in_row(result, 0, column, 1));
    }
    loops.write(code, 0);
  }

  void write_rows(LoopWriter& loops, int rows, int vectors) const {
    const std::int64_t width = vectors * lanes_;
    LoopWriter::Steps steps(pointers_.size(), width);
    steps[input] = 0;
    steps[weights()] = width * depth_;
    loops.repeat(columns_ / width, steps, false, [&] { write_tile(loops, {rows, 0, vectors, panel_width_}); });
    const std::int64_t first = columns_ / width * width;
    const auto left = static_cast<int>((columns_ - first + lanes_ - 1) / lanes_);
    const int in_panels = left / panel_vectors_ * panel_vectors_;
    if (in_panels > 0) write_tile(loops, {rows, first, in_panels, panel_width_});
    const int rest = left - in_panels;
    if (rest > 0) write_tile(loops, {rows, first + in_panels * lanes_, rest, rest * lanes_});
  }

  void write_tile(LoopWriter& loops, const Tile& tile) const {
    const auto for_each_sum = [&](const auto& visit) {
      for (int row = 0; row < tile.rows; ++row) {
        for (int vector = 0; vector < tile.vectors; ++vector) visit(row, vector, tile.first_column + vector * lanes_);
      }
    };
    VectorCode start;
    for_each_sum([&](int row, int vector, std::int64_t column) {
      for (int way = 0; way < tile.ways; ++way) {
        const bool adds = way == 0 && weights() > addend;
        start.assign(tile.register_of(way, row, vector),
                     adds ? start.load(in_row(addend, row, column, columns_ - column)) : start.constant(0));
      }
    });
    loops.write(start, tile.registers());

    LoopWriter::Steps steps(pointers_.size());
    steps[input] = unrolled_depth;
    steps[weights()] = unrolled_depth * tile.line_width;
    loops.repeat(depth_ / unrolled_depth, steps, true, [&] { write_terms(loops, tile, 0, unrolled_depth); });
    write_terms(loops, tile, depth_ / unrolled_depth * unrolled_depth, depth_);

    VectorCode end;
    for_each_sum([&](int row, int vector, std::int64_t column) {
      std::vector<int> sums;
      for (int way = 0; way < tile.ways; ++way) sums.push_back(end.reserved(tile.register_of(way, row, vector)));
      for (std::size_t i = 0; i + 1 < sums.size(); i += 2) sums.push_back(end.add(VectorOp::add, sums[i], sums[i + 1]));
      end.store(sums.back(), in_row(result, row, column, columns_ - column));
    });
    loops.write(end, tile.registers());
  }

  void write_terms(LoopWriter& loops, const Tile& tile, std::int64_t begin, std::int64_t end) const {
    VectorCode code;
    std::vector<int> sums;
    for (int number = 0; number < tile.registers(); ++number) sums.push_back(code.reserved(number));
    for (std::int64_t k = begin; k < end; ++k) {
      for (int row = 0; row < tile.rows; ++row) {
        const int factor = code.load(in_row(input, row, k, 1));
        for (int vector = 0; vector < tile.vectors; ++vector) {
          const std::int64_t panel = (tile.first_column + vector / panel_vectors_ * panel_width_) * depth_;
          const int weight =
              code.load({weights(), panel + k * tile.line_width + vector % panel_vectors_ * lanes_, lanes_});
          const int number = tile.register_of(static_cast<int>(k % tile.ways), row, vector);
          sums[number] = code.assign(number, code.add(VectorOp::multiply_add, factor, weight, sums[number]));
        }
      }
    }
    loops.write(code, tile.registers());
  }

  int lanes_ = static_cast<int>(product_kernels().lanes);
  int panel_width_ = static_cast<int>(product_kernels().panel_width);
  int panel_vectors_ = panel_width_ / lanes_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::vector<RowView> views_;
  std::vector<LoopWriter::Pointer> pointers_;
};

}  // namespace

WrittenKernel write_product(Assembler& assembler, const RowPlan& plan, const RowInstruction& product) {
  return ProductWriter(plan, product).write(assembler, plan);
}

}  // namespace gyre::cpu
