#include "compile/rows/row_view.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"

namespace gyre {
namespace {

bool ends_before(const RowView& a, const RowView& b) {
  Dim gap = b.offset - a.offset - 1;
  for (const ViewAxis& axis : a.strided().axes) gap = gap - (axis.size - 1) * axis.stride;
  return gap.is_constant() && gap.value() >= 0;
}

/// The longest axes that visit the same words in the same order, innermost first.
std::vector<ViewAxis> merged_axes(const Strided& view) {
  std::vector<ViewAxis> runs;
  for (auto axis = view.axes.rbegin(); axis != view.axes.rend(); ++axis) {
    if (axis->size == 1) continue;
    if (!runs.empty() && axis->stride == runs.back().size * runs.back().stride) {
      runs.back().size = runs.back().size * axis->size;
    } else {
      runs.push_back(*axis);
    }
  }
  return runs;
}

}  // namespace

Shape Strided::shape() const {
  Shape sizes;
  for (const ViewAxis& axis : axes) sizes.push_back(axis.size);
  return sizes;
}

Strided contiguous(int buffer, const Shape& shape) {
  Strided view{buffer, 0, std::vector<ViewAxis>(shape.size())};
  Dim stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    view.axes[axis] = {shape[axis], stride};
    // The stride 0 would mean a broadcast.
    if (shape[axis] != 0) stride = stride * shape[axis];
  }
  return view;
}

std::optional<Strided> reshaped(const Strided& view, const Shape& shape) {
  Strided result = contiguous(view.buffer, shape);
  result.offset = view.offset;
  if (element_count(shape) == 0) return result;
  auto axis = result.axes.rbegin();
  for (const ViewAxis& run : merged_axes(view)) {
    for (Dim covered = 1; covered != run.size; ++axis) {
      if (axis == result.axes.rend()) return std::nullopt;
      axis->stride = covered * run.stride;
      covered = covered * axis->size;
    }
  }
  return result;
}

Strided stretched(Strided view, const Shape& shape) {
  while (view.axes.size() > shape.size()) view.axes.erase(view.axes.begin());
  view.axes.insert(view.axes.begin(), shape.size() - view.axes.size(), {1, 0});
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (view.axes[axis].size == 1) view.axes[axis] = {shape[axis], 0};
  }
  return view;
}

RowView RowView::of(const Strided& view) {
  std::vector<ViewAxis> axes = view.axes;
  while (axes.size() < 2) axes.insert(axes.begin(), {1, 0});
  for (ViewAxis& axis : axes) {
    if (axis.size == 1 || axis.stride == 0) axis = {1, 0};
  }
  const ViewAxis lines = axes[axes.size() - 2];
  return {view.buffer, view.offset, lines.size, axes.back().size, lines.stride, {axes.begin(), axes.end() - 2}};
}

Strided RowView::strided() const {
  Strided view{buffer, offset, outer};
  view.axes.push_back({height, height == 1 ? Dim(0) : line_stride});
  view.axes.push_back({width, width == 1 ? 0 : 1});
  return view;
}

Dim RowView::count() const { return element_count(shape()); }

bool RowView::is_contiguous() const {
  const std::vector<ViewAxis> runs = merged_axes(strided());
  return runs.empty() || (runs.size() == 1 && runs[0].stride == 1);
}

bool same_location(const RowView& a, const RowView& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.strided().axes == b.strided().axes;
}

bool may_overlap(const RowView& a, const RowView& b) {
  return a.buffer == b.buffer && !ends_before(a, b) && !ends_before(b, a);
}

}  // namespace gyre
