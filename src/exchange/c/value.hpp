#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/tensor.hpp"

namespace gyre::c {

/// An array of the generated code.
struct Buffer {
  /// A constant gets its name, and a place in the source, when code first reads it.
  std::string name;
  DType dtype = float32;
  std::int64_t size = 0;
  std::optional<Tensor> constant;
};

/// Where a value's elements lie in a buffer.
struct Access {
  std::shared_ptr<Buffer> buffer;
  Sizes strides;
  std::int64_t offset = 0;
  /// Terms of the position that are known at run time, each followed by " + ".
  std::string moving;
};

/// A tensor as a C expression for one of its elements. So layout ops cost nothing, and chains of elementwise ops become
/// one loop.
struct Value {
  DType dtype = float32;
  Sizes shape;
  /// Each '@' stands for the next of `reads`.
  std::string formula = "@";
  std::vector<Access> reads;

  static Value in(std::shared_ptr<Buffer> buffer, const Sizes& shape);
  static Value constant(const Tensor& tensor);
  static Value scalar(DType dtype, std::string expression) { return {dtype, {}, std::move(expression), {}}; }
  /// `pattern` has a '#' for each operand, in order. They are broadcast to `shape`.
  static Value combined(DType dtype, const Sizes& shape, std::string_view pattern, const std::vector<Value>& operands);

  std::int64_t size() const;
  bool is_stored() const { return formula == "@"; }
  /// Whether it is stored without gaps, in row-major order.
  bool is_dense() const;

  Value broadcast(const Sizes& to) const;
  Value sliced(std::size_t axis, std::int64_t begin, std::int64_t count) const;
  /// Without `axis`, at the position along it that a C expression gives.
  Value at(std::size_t axis, const std::string& position) const;
  Value transposed(const Sizes& order) const;
  Value flipped(std::size_t axis) const;
  /// Empty unless the indices are evenly spaced along each of their axes, as those of sliding windows are.
  std::optional<Value> gathered(std::size_t axis, const Tensor& indices) const;
  /// Empty if the elements would have to move.
  std::optional<Value> reshaped(const Sizes& to) const;
  /// For a part of a constant: that part as a dense constant of its own.
  std::optional<Value> repacked() const;
};

}  // namespace gyre::c
