#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/neural_variable.hpp"

// The values of a config's cell.
namespace gyre {

/// For one example: a number, a vector or a matrix. The last two are either once or for each head.
struct ValueShape {
  Sizes sizes;
  /// 0 for a value that is there once.
  std::int64_t heads = 0;

  bool is_number() const { return sizes.empty(); }
  bool is_vector() const { return sizes.size() == 1; }
  bool is_matrix() const { return sizes.size() == 2; }
  std::int64_t width() const { return sizes.empty() ? 1 : sizes.back(); }
  /// The heads, if there are any, and then `sizes`.
  Sizes axes() const;
  /// A double, as it may be far past any limit.
  double elements() const;

  bool operator==(const ValueShape& other) const = default;
};

/// Such as "a matrix [16, 8] for each of 4 heads".
std::string to_string(const ValueShape& shape);

/// What a value depends on. A result has the last of these that any operand has.
enum class Origin : std::uint8_t {
  /// Numbers and sizes alone. It is computed in float64 when the cell is built.
  fixed,
  /// Parameters too.
  learned,
  /// The random draws of an `init=`.
  drawn,
  /// An input, a state or dropout. Only such a value has a batch axis.
  varying
};

struct CellValue {
  ValueShape shape;
  Origin origin = Origin::fixed;
  /// Where the call that takes it has it, for errors.
  std::size_t column = 0;
  /// Its elements, if they have been computed. A number always has them.
  std::optional<Tensor> known;
  /// `shape.axes()`, after the batch if the value varies. Undefined while only shapes are worked out.
  NeuralVariable tensor;

  /// The tensor with axes of 1 put in, so that it broadcasts over values of the shape `target`.
  NeuralVariable aligned_with(const ValueShape& target) const;
  /// The tensor as `[batch, target.axes()...]`.
  NeuralVariable for_each_row(const Dim& batch, const ValueShape& target) const;
  /// For an argument that must be a number. These throw `EquationError`.
  double number() const;
  std::int64_t whole_number(std::int64_t least, std::int64_t most) const;
};

/// What a function of a cell is given.
struct CellCall {
  std::string function;
  /// Without the name in quotes.
  std::vector<CellValue> arguments;
  /// Without initializers.
  std::map<std::string, CellValue> keywords;
  /// The cell's options.
  std::int64_t size = 0;
  std::int64_t heads = 1;
  /// Within an `init=`, the shape of the parameter.
  ValueShape parameter;

  // These are set only when the function is applied.
  ValueShape result;
  Graph* graph = nullptr;
  std::uint64_t seed = 0;
};

}  // namespace gyre
