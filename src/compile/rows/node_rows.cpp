#include "compile/rows/node_rows.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/ops/elementwise.hpp"
#include "core/ops/int8.hpp"

namespace gyre {
namespace {

/// A product of each row's own matrices is a broadcast and a sum, which loses to a GEMM beyond this many terms.
constexpr std::int64_t max_product_terms = 1 << 18;

Shape part_of(const Shape& shape, int begin, int end) { return {shape.begin() + begin, shape.begin() + end}; }
Shape row_sizes(const Shape& shape, RowRange rows) { return part_of(shape, rows.first, rows.first + rows.count); }

std::optional<RowRange> broadcast_rows(const Expr& operand, const Expr& result, RowRange rows) {
  const int missing = result.rank() - operand.rank();
  Shape aligned = operand.shape();
  aligned.insert(aligned.begin(), static_cast<std::size_t>(missing), 1);
  const Shape own = row_sizes(aligned, rows);
  const bool shared = own != row_sizes(result.shape(), rows);
  if (shared && element_count(own) != 1) return std::nullopt;
  const int first = std::max(0, rows.first - missing);
  return RowRange{first, std::max(0, rows.first + rows.count - missing) - first, shared};
}

std::optional<RowRange> reshape_rows(const Shape& from, const Shape& to, RowRange rows) {
  if (element_count(from) != element_count(to)) return std::nullopt;
  if (rows.count == 0) return rows;
  const Dim leading = element_count(part_of(to, 0, rows.first));
  const Dim count = element_count(row_sizes(to, rows));
  for (int first = 0; first <= std::ssize(from); ++first) {
    if (element_count(part_of(from, 0, first)) != leading) continue;
    for (int end = first; end <= std::ssize(from); ++end) {
      if (element_count(part_of(from, first, end)) == count) return RowRange{first, end - first};
    }
  }
  return std::nullopt;
}

std::optional<RowRange> transpose_rows(const Node& node, RowRange rows) {
  if (rows.count == 0) return rows;
  const auto sources = node.attributes.ints.begin() + rows.first;
  for (int i = 1; i < rows.count; ++i) {
    if (sources[i] != sources[0] + i) return std::nullopt;
  }
  return RowRange{static_cast<int>(sources[0]), rows.count};
}

bool fits_batch_matmul(const Node& node, RowRange rows) {
  const Expr result = node.output();
  const Shape heads = part_of(result.shape(), 0, result.rank() - 2);
  const bool rows_are_lines = rows == RowRange{result.rank() - 2, 1};
  if (has_weights_for_each_head(node, rows) || (sums_outer_products(node) && rows_are_lines))
    return element_count(heads).is_constant() && element_count(heads) != 0;
  if (rows.first + rows.count > result.rank() - 2 || is_int8(node)) return false;
  const Dim terms =
      element_count(row_shape(result.shape(), rows)) * node.operands[0].shape(node.attributes.ints[0] != 0 ? -2 : -1);
  return terms.is_constant() && terms.value() <= max_product_terms;
}

/// Beside `floating_functions`, what every back end's row programs can apply to elements. Any other op runs on its own.
constexpr const Op* row_operators[] = {&op::broadcast, &op::cast,        &op::select,    &op::negate,   &op::abs,
                                       &op::sign,      &op::logical_not, &op::add,       &op::subtract, &op::multiply,
                                       &op::divide,    &op::maximum,     &op::minimum,   &op::less,     &op::less_equal,
                                       &op::equal,     &op::logical_and, &op::logical_or};

}  // namespace

bool has_row_kernel(const Node& node) {
  const Op* op = node.op;
  if (std::ranges::count(floating_functions, op) == 0 && std::ranges::count(row_operators, op) == 0) return false;
  const Expr result = node.output();
  if (!fits_in_words(result) || !std::ranges::all_of(node.operands, fits_in_words)) return false;
  const auto is_int = [](const Expr& x) { return x.dtype() == int32; };
  if (op == &op::less || op == &op::less_equal || op == &op::equal) return true;
  if (op == &op::cast) return result.dtype() == float32;
  return !is_int(result) && std::ranges::none_of(node.operands, is_int);
}

Shape row_shape(Shape shape, RowRange rows) {
  shape.erase(shape.begin() + rows.first, shape.begin() + rows.first + rows.count);
  return shape;
}

bool sums_outer_products(const Node& node) {
  const std::vector<std::int64_t>& transposed = node.attributes.ints;
  return node.op == &op::outer_sum || (node.op == &op::batch_matmul && transposed[0] != 0 && transposed[1] == 0);
}

bool has_weights_for_each_head(const Node& node, RowRange rows) {
  if (node.op != &op::batch_matmul || node.attributes.ints[0] != 0) return false;
  const Node& weights = *node.operands[1].node();
  const bool is_fixed = weights.scope != node.scope || weights.op == &op::constant || weights.op == &op::variable;
  return is_fixed && (rows.count == 0 || rows == RowRange{node.output().rank() - 2, 1});
}

bool sums_rows(const Node& node, RowRange rows) {
  if (node.op == &op::outer_sum) return true;
  return node.op == &op::sum && element_count(row_sizes(node.operands[0].shape(), rows)) !=
                                    element_count(row_sizes(node.output().shape(), rows));
}

std::optional<std::vector<RowRange>> operand_rows(const Node& node, RowRange rows) {
  const Op* op = node.op;
  if (node.operands.empty() || op == &op::loop) return std::nullopt;
  const Expr result = node.output();
  const bool all_floats = result.dtype() == float32 && fits_in_words(result) && fits_in_words(node.operands[0]);
  std::vector<std::optional<RowRange>> ranges(node.operands.size(), rows);
  bool fits = false;
  if (op->traits.elementwise || op == &op::broadcast) {
    fits = has_row_kernel(node);
    for (std::size_t i = 0; i < ranges.size(); ++i) ranges[i] = broadcast_rows(node.operands[i], result, rows);
  } else if (op == &op::reshape || op == &op::identity || op == &op::stop_gradient) {
    fits = fits_in_words(result);
    if (op == &op::reshape) ranges[0] = reshape_rows(node.operands[0].shape(), result.shape(), rows);
  } else if (op == &op::transpose) {
    fits = fits_in_words(result);
    ranges[0] = transpose_rows(node, rows);
  } else if (op == &op::slice || op == &op::pad || op == &op::concat) {
    fits = all_floats && !rows.holds(node.attributes.ints[0]) && !can_fail(node);
  } else if (op == &op::sum || op == &op::max) {
    const Dim left = element_count(row_sizes(result.shape(), rows));
    fits = all_floats &&
           (left == element_count(row_sizes(node.operands[0].shape(), rows)) || (op == &op::sum && left == 1));
  } else if (op == &op::matmul || op == &op::outer_sum) {
    fits = all_floats && !rows.holds(node.operands[0].rank() - 1);
  } else if (op == &op::batch_matmul) {
    fits = all_floats && fits_batch_matmul(node, rows);
  }
  if (op == &op::matmul || has_weights_for_each_head(node, rows)) ranges.pop_back();
  std::vector<RowRange> checked;
  for (const std::optional<RowRange>& range : ranges) {
    if (range) checked.push_back(*range);
  }
  return fits && checked.size() == ranges.size() ? std::optional(checked) : std::nullopt;
}

}  // namespace gyre
