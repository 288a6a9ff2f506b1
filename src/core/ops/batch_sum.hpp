#pragma once

#include "core/graph/op.hpp"

namespace gyre {

inline constexpr const char* batch_sum_mark = "a sum over the batch";

/// `sum` itself, marked as a sum over the rows of the batch. Where ranks share a batch, training adds up theirs.
inline Expr over_whole_batch(const Expr& sum) { return apply(op::identity, {sum}, {.text = batch_sum_mark}); }

inline bool is_batch_sum(const Node& node) {
  return node.op == &op::identity && node.attributes.text == batch_sum_mark;
}

}  // namespace gyre
