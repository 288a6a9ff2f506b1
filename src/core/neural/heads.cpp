#include "gyre/core/heads.hpp"

#include "core/messages/message.hpp"

namespace gyre::detail {

Expr with_heads(const Expr& x, std::int64_t heads) {
  if (x.rank() < 1 || heads < 1 || x.shape(-1) / heads * heads != x.shape(-1))
    fail("split_heads: the last axis of ", x, " has no ", heads, " equal parts");
  Shape shape = x.shape();
  shape.back() = heads;
  shape.push_back(x.shape(-1) / heads);
  return reshape(x, shape);
}

Expr without_heads(const Expr& x) {
  if (x.rank() < 2) fail("join_heads: it takes [..., heads, size], not ", x);
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  shape.back() = x.shape(-2) * x.shape(-1);
  return reshape(x, shape);
}

}  // namespace gyre::detail
