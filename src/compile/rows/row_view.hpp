#pragma once

#include <optional>
#include <vector>

#include "gyre/core/expr.hpp"

// Views of what one row of a row program holds in a buffer. Strides and offsets count 32-bit words.
namespace gyre {

struct ViewAxis {
  Dim size;
  Dim stride;

  friend bool operator==(const ViewAxis&, const ViewAxis&) = default;
};

/// A strided array with any number of axes, as in NumPy. Slices, transposes and most reshapes only change this.
struct Strided {
  int buffer = -1;
  Dim offset = 0;
  std::vector<ViewAxis> axes;

  Shape shape() const;
};

Strided contiguous(int buffer, const Shape& shape);
/// Nothing if the elements would have to be copied.
std::optional<Strided> reshaped(const Strided& view, const Shape& shape);
/// With the stride 0 along the axes where it has the size 1 and `shape` has not. Missing axes count as leading.
Strided stretched(Strided view, const Shape& shape);

/// An operand or the result of an instruction: matrices `[height, width]` with contiguous lines. The views of one
/// instruction have equally many axes, and one of size 1 is broadcast or reduced.
struct RowView {
  int buffer = -1;
  Dim offset = 0;
  Dim height = 1;
  Dim width = 1;
  Dim line_stride = 0;
  /// Any further axes, such as the heads, outermost first.
  std::vector<ViewAxis> outer;
  /// From one group's part to the next; see `RowPlan::groups`.
  std::int64_t group_stride = 0;

  /// Of a view whose last stride is 1, or 0 for a broadcast.
  static RowView of(const Strided& view);
  Strided strided() const;
  Shape shape() const { return strided().shape(); }
  Dim count() const;
  /// Whether it is `count()` consecutive words, in order.
  bool is_contiguous() const;
};

/// Whether both are the same words in the same order.
bool same_location(const RowView& a, const RowView& b);
/// False only if they are known to share no word.
bool may_overlap(const RowView& a, const RowView& b);

}  // namespace gyre
