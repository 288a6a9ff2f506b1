#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/graph/node.hpp"

// Eight-bit arithmetic. Each line of a tensor, which is a run along its last axis, gets a scale of its own:
//
//   m = max(max |v|, 1e-30)      q = rint(v * (127 / m))      scale = m / 127
//
// An int8 product is a `matmul` or a `batch_matmul` with the text "int8" and weights `[..., outputs, inputs]`. It
// rounds both operands so, sums their products as integers, and multiplies by the weights' scale and then by the
// input's. All its values are float32, so passes treat it as any product, except that they may not split or join it
// along its inputs. Its gradient is that of the plain product.
//
// A `gather` with that text is a note for files and exports: its table's rows are rounded already.
namespace gyre {

inline constexpr std::string_view int8_mark = "int8";
/// So that a sum fits in 32 bits.
constexpr std::int64_t max_int8_depth = 1 << 17;
/// So that a line of zeros has a scale too.
constexpr float min_int8_range = 1e-30F;
/// Adding and then subtracting this rounds a small float32 to an integer, as `rint` does.
constexpr float rounding_constant = 12582912.0F;

bool is_int8(const Node& node);

/// `x` `[..., k]` by `weights` `[n, k]`, or `[heads, m, k]` by `[heads, n, k]`.
Expr int8_product(const Expr& x, const Expr& weights);

/// Gives the scale. With a value that is not finite, that is NaN and the integers are 0.
float quantize_line(const float* values, std::int64_t count, std::int8_t* integers);

struct Int8Lines {
  std::vector<std::int8_t> values;
  std::vector<float> scales;
};

/// Of a float32 tensor with at least one axis.
Int8Lines quantize_lines(const Tensor& tensor);
/// Each integer times its line's scale. Quantising that gives the same lines again.
Tensor dequantize_lines(const Int8Lines& lines, const Sizes& shape);
/// Whether quantising would lose nothing.
bool is_rounded_to_int8(const Tensor& tensor);

/// The same rounding as a formula of float32 ops. The scales keep the last axis, with size 1.
struct Int8Formula {
  Expr integers;
  Expr scales;
};
Int8Formula quantize_lines(const Expr& x);

// For the definitions of the products.
struct Evaluation;
void check_int8_product(const Node& node);
void evaluate_int8_product(const Evaluation& e);

}  // namespace gyre
