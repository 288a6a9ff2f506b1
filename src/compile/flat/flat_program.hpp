#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/node.hpp"

// A flat program is a graph of fixed sizes and constant weights as one list of instructions on one array of floats. The
// place of every element is known when it is compiled, and each instruction finds its operands through a table of such
// places. So slices, transposes, pads, joins and a convolution's windows are no instructions at all.
namespace gyre {

/// Each writes `count` consecutive vectors unless it says otherwise. An entry of a table is the start of a vector.
enum class FlatOp : std::uint8_t {
  /// The elementwise op `function`, with an entry for each operand.
  map,
  /// a b + c.
  multiply_add,
  /// Puts vectors together, with an entry for each lane.
  assemble,
  // Over `terms` vectors. With `across_lanes` the lanes are reduced too, and each result is one float.
  sum,
  max,
  /// Each term is the product of two entries.
  dot,
  /// `count` tiles of `height` rows, with an entry for each of their `terms` elements, times a panel of weights that is
  /// `width` vectors wide. The rows of the result are `stride` apart.
  product,
};

struct FlatInstruction {
  FlatOp op = FlatOp::map;
  bool across_lanes = false;
  std::int16_t height = 0;
  std::int16_t width = 0;
  std::int32_t count = 0;
  std::int32_t terms = 0;
  std::int32_t stride = 0;
  std::int32_t result = 0;
  /// Where its entries start in `FlatProgram::tables`.
  std::int32_t table = 0;
  /// Where its panel starts in `FlatProgram::weights`: the bias, and then a row for each term.
  std::int32_t weights = 0;
  const Op* function = nullptr;
};

/// The accumulators of a product's tile, and the most of them in a row or a column.
constexpr int max_tile_vectors = 12;
constexpr int max_tile_side = 8;

struct FlatProgram {
  struct Input {
    std::int32_t place;
    std::int64_t size;
    /// If it has the batch as an axis, the elements in the axes after that. Else 0.
    std::int64_t row_size = 0;
  };
  struct Output {
    /// An entry for each vector.
    std::vector<std::int32_t> table;
    std::int64_t size;
    std::int64_t row_size = 0;
  };

  std::vector<Input> inputs;
  std::vector<FlatInstruction> instructions;
  std::vector<Output> outputs;
  std::vector<std::int32_t> tables;
  Tensor weights;
  /// The start of the memory, which nothing overwrites.
  std::vector<float> constants;
  std::int64_t memory_size = 0;
  /// Of its products. Each reads its weights once, for all its rows.
  std::int64_t multiply_adds = 0;
  std::int64_t weights_read = 0;
};

/// Flat programs for a whole graph, or for a loop.
struct FlatPlan {
  /// The values that are the programs' inputs. For a loop they are its invariants, and its carries and sequences
  /// follow.
  std::vector<Expr> inputs;
  /// Likewise. A loop has none: its outputs are its carries and then its stacks.
  std::vector<Expr> outputs;
  /// If defined, a named size that the programs take to be 1. They run once for each of its rows.
  Expr batch;
  /// If set, a call with more rows than this must run the loop's ordinary body.
  std::optional<std::int64_t> max_rows;
  /// For a loop, one step.
  FlatProgram program;
  /// If more than 1, `chunk` takes so many steps at once.
  std::int64_t chunk_steps = 1;
  FlatProgram chunk;
};

std::string describe(const FlatPlan& plan);

}  // namespace gyre
