#include "core/graph/op.hpp"
#include "core/loops/leaves.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

Expr gather_elements(const Expr& array, const Expr& indices, int axis) {
  Graph& graph = array.graph();
  const Expr start = graph.zeros(int64, {});
  const Expr block = gather(array_read(array, start, Dim::of(apply(op::array_extent, {array}))), indices, axis + 1);
  return array_write(zeros_of(graph, {block.dtype(), {block.shape().begin() + 1, block.shape().end()}, true}), start,
                     block);
}

}  // namespace

Leaves detail::flat_select_nbest(Leaves leaves, const NeuralVariable& indices, std::optional<int> axis) {
  if (indices.rank() != 1 || !is_integer(indices.dtype())) {
    fail("select_nbest: the indices must be a vector of integers, not ", indices.train());
  }
  materialize(indices.graph(), leaves, "select_nbest");
  for (Leaf& leaf : leaves) {
    if (leaf.value.rank() == 0) continue;
    const std::string what = "select_nbest: " + leaf.path;
    if (sides_differ(indices) && !leaf.neural) {
      fail(what, " is an Expr, but the indices differ between training and testing; make it a NeuralVariable");
    }
    const int batch_axis = resolve_axis(axis.value_or(has_lengths(leaf.value) ? 1 : 0), leaf.value.rank(), what);
    const Dim rows = leaf.value.train().shape(batch_axis);
    const NeuralVariable checked = on_both(indices, [&](const Expr& x) { return check_index(x, rows, what); });
    leaf.value = is_array(leaf)
                     ? on_all({leaf.value, checked},
                              [&](const std::vector<Expr>& x) { return gather_elements(x[0], x[1], batch_axis); })
                     : gather(leaf.value, checked, batch_axis);
  }
  return leaves;
}

}  // namespace gyre
