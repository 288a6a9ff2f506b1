#include "compile/expand_int8.hpp"

#include <algorithm>

#include "compile/passes.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/ops/int8.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

class Int8Expander : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (!is_int8(node) || node.op == &op::gather) return copy(node);
    const Int8Formula x = quantize_lines((*this)(node.operands[0]));
    const Int8Formula weights = quantize_lines((*this)(node.operands[1]));
    const Expr sums = apply(*node.op, {x.integers, weights.integers}, {.ints = node.attributes.ints});
    const Expr for_each_output = squeeze(weights.scales, -1);
    return {sums * (node.op == &op::matmul ? for_each_output : expand_dims(for_each_output, -2)) * x.scales};
  }
};

}  // namespace

Program expand_int8_products(Program program) {
  if (std::ranges::none_of(GraphState::of(program.graph).nodes, is_int8)) return program;
  return rewrite_program<Int8Expander>(program);
}

}  // namespace gyre
