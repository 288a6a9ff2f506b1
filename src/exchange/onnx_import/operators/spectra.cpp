// Fourier transforms, as products with a matrix. Complex numbers lie along a last axis of two.
#include <numbers>

#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

constexpr std::int64_t max_transform_length = 4096;

std::int64_t transform_length(const Dim& length) {
  if (!length.is_constant())
    fail<Unsupported>("its length must be known before the model runs; fix what it depends on with --shape");
  if (length.value() < 1 || length.value() > max_transform_length)
    fail<Unsupported>("its length must be from 1 to ", max_transform_length, ", not ", length);
  return length.value();
}

/// `[..., inputs, 1 or 2]` to `[..., outputs, 2]`, by a transform of `length` points.
Expr fourier_transform(const Expr& x, std::int64_t length, std::int64_t outputs, bool inverse) {
  Graph& graph = x.graph();
  const std::int64_t parts = x.shape(-1).value();
  if (parts != 1 && parts != 2) fail("its input ", x, " must have a last axis of 1 or 2");
  // The matrix has only `length` different angles, which are worked out exactly.
  const Expr angles =
      graph.iota(float64, length) * ((inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length));
  const Expr turns = expand_dims(graph.iota(int32, x.shape(-2)), 1) * graph.iota(int32, outputs) % length;
  const Expr cosines = gather(cast(cos(angles), x.dtype()), turns);
  const Expr sines = gather(cast(sin(angles), x.dtype()), turns);
  std::vector<Expr> rows{stack({cosines, sines}, -1)};
  if (parts == 2) rows.push_back(stack({-sines, cosines}, -1));
  const Shape leading = part_of_shape(x, 0, x.rank() - 2);
  const Dim inputs = x.shape(-2) * parts;
  const Expr product = matmul(reshape(x, joined(leading, {inputs})), reshape(stack(rows, 1), {inputs, 2 * outputs}));
  return reshape(inverse ? product / length : product, joined(leading, {outputs, 2}));
}

Expr dft_op(Call& c) {
  const int rank = c[0].rank();
  const int axis = c.has(2) ? axis_in(c.constant(2).item<std::int64_t>(), rank) : c.axis(c.opset() < 20 ? 1 : -2, rank);
  if (axis == rank - 1) fail("its last axis holds the parts of complex numbers, and cannot be transformed");
  const bool inverse = c.flag("inverse");
  const bool one_sided = c.flag("onesided");
  Expr x = move_axis(c[0], axis, -2);
  const bool from_half = inverse && one_sided;
  const std::int64_t length = transform_length(c.has(1) ? c.dim(1) : from_half ? 2 * x.shape(-2) - 2 : x.shape(-2));
  x = slice(x, -2, 0, c.known.smaller(x.shape(-2), from_half ? length / 2 + 1 : length));
  if (!from_half)
    return move_axis(fourier_transform(x, length, one_sided ? length / 2 + 1 : length, inverse), -2, axis);
  // Each frequency but the lowest and the highest stands for its mirror image too, and the result is real.
  const Expr frequency = expand_dims(c.graph.iota(int64, x.shape(-2)), 1);
  const Expr doubled = select(frequency == 0 || 2 * frequency == length, x, 2 * x);
  return move_axis(slice(fourier_transform(doubled, length, length, true), -1, 0, 1), -2, axis);
}

Expr stft_op(Call& c) {
  // PyTorch leaves the axis of the parts out of a real signal.
  const Expr signal = c[0].rank() == 2 ? expand_dims(c[0], -1) : c[0];
  if (signal.rank() != 3) fail("it needs [batch, samples, 1 or 2], but got ", signal);
  const std::int64_t length = transform_length(c.has(3) ? c.dim(3) : c.has(2) ? c[2].shape(0) : signal.shape(1));
  const Dim hop = c.dim(1);
  const Dim frames = (signal.shape(1) - length) / hop + 1;
  const Expr starts = expand_dims(c.graph.iota(int64, frames), 1) * c.graph.value_of(hop);
  Expr framed = gather(signal, starts + c.graph.iota(int64, length), 1);
  if (c.has(2)) framed = framed * expand_dims(require_shape(stop_gradient(c[2]), {length}, "STFT: its window"), 1);
  return fourier_transform(framed, length, c.flag("onesided", true) ? length / 2 + 1 : length, false);
}

}  // namespace

Operators spectrum_operators() { return {{"DFT", dft_op}, {"STFT", stft_op}}; }

}  // namespace gyre::onnx_import
