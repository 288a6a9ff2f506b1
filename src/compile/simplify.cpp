// Simplifies values while it copies the graph: constant folding, common subexpression elimination, algebraic
// identities, and loop-invariant code motion. Gradients leave many trivial ops behind, which would otherwise hide
// patterns from the later passes.
//
//   x * 1 + 0                   ->  x
//   slice(concat(a, b))         ->  slice(a), if it lies within a
//   transpose(transpose(x))     ->  transpose(x), or x
//   exp(broadcast(x))           ->  broadcast(exp(x))
//   a loop of exactly one step  ->  its body
//
// The operands of a node are simplified before it, so a rule need look only at the node and what made its operands.
#include <algorithm>

#include "compile/passes.hpp"
#include "compile/unroll.hpp"
#include "compile/value_table.hpp"
#include "core/graph/dim_terms.hpp"
#include "core/graph/evaluate.hpp"
#include "core/ops/int8.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

const Expr& operand_of(const Expr& x, std::size_t index = 0) { return x.node()->operands[index]; }
const Attributes& producer_attributes(const Expr& x) { return x.node()->attributes; }
bool is_scalar(const Expr& x) { return x.rank() == 0; }

class Simplifier : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (node.op == &op::loop) return simplify_loop(node);
    if (node.op == &op::input || node.op == &op::symbol ||
        (node.operands.empty() && node.op->name.starts_with("size_"))) {
      const Expr copied = copy(node)[0];
      return {made_by(copied, op::constant) ? make(op::constant, {}, producer_attributes(copied)) : copied};
    }
    return {make(*node.op, (*this)(node.operands), attributes_of(node))};
  }

  std::vector<Expr> simplify_loop(const Node& node) {
    const Loop& loop = loop_of(node);
    if (loop.steps && !loop.stops() && (*this)(*loop.steps) == 1) return run(unrolled(node, 1), node.scope);
    hoist_invariant_work(loop);
    return copy(node);
  }

  Expr reshaped(const Expr& x, const Shape& shape) { return make(op::reshape, {x}, {.dims = shape}); }
  Expr broadcasted(const Expr& x, const Shape& shape) { return make(op::broadcast, {x}, {.dims = shape}); }

  /// The simplest value that equals the node. Its type is exactly the node's.
  Expr make(const Op& op, std::vector<Expr> operands, Attributes attributes = {}) {
    if (const Expr known = table_.find(op, operands, attributes, current_scope(target())); known.defined())
      return known;
    const Node& node = make_node(target(), op, std::move(operands), std::move(attributes));
    if (const Expr simpler = rewritten(node); simpler.defined()) return simpler;
    if (const Expr constant = folded(node); constant.defined()) return constant;
    table_.add(node);
    return node.output();
  }

  /// The node as a constant, if its operands are constants and it is no larger than they are. Else undefined.
  Expr folded(const Node& node) {
    const auto is_constant = [](const Expr& x) { return made_by(x, op::constant); };
    if (node.operands.empty() || !node.sizes.empty() || !std::ranges::all_of(node.operands, is_constant)) return {};
    std::int64_t operand_elements = 1;
    for (const Expr& operand : node.operands) operand_elements += producer_attributes(operand).tensor.size();
    if (element_count(node.types[0].shape).value() > operand_elements || node.op == &op::broadcast) return {};
    try {
      return make(op::constant, {}, {.tensor = evaluate(node.outputs(), {})[0]});
    } catch (const Error&) {
      return {};  // It is for the run to fail, if it gets that far.
    }
  }

  /// A simpler value by an algebraic identity, or undefined if none applies.
  Expr rewritten(const Node& node) {
    const Op* op = node.op;
    if (op == &op::identity || op == &op::stop_gradient) return node.operands[0];
    const bool only_changes_shape =
        op == &op::reshape || op == &op::check_shape || op == &op::broadcast || op == &op::sum || op == &op::max;
    if (only_changes_shape && type_of(node.operands[0]) == node.types[0]) return node.operands[0];
    if (op == &op::reshape) return rewritten_reshape(node);
    if (op == &op::broadcast && made_by(node.operands[0], op::broadcast)) {
      return broadcasted(operand_of(node.operands[0]), node.attributes.dims);
    }
    if (op == &op::transpose) return rewritten_transpose(node);
    if (op == &op::slice) return rewritten_slice(node);
    if (op == &op::concat) return rewritten_concat(node);
    if (op == &op::batch_matmul && !is_int8(node)) return rewritten_batch_matmul(node);
    return op->traits.elementwise ? rewritten_elementwise(node) : Expr();
  }

  Expr rewritten_reshape(const Node& node) {
    const Expr& x = node.operands[0];
    if (element_count(x.shape()) != element_count(node.attributes.dims)) return {};
    if (made_by(x, op::reshape)) return reshaped(operand_of(x), node.attributes.dims);
    if (!made_by(x, op::broadcast) || element_count(operand_of(x).shape()) != 1) return {};
    return broadcasted(reshaped(operand_of(x), {}), node.attributes.dims);
  }

  /// Convolutions work with the channels last, so between two of them the axes move forth and back.
  Expr rewritten_transpose(const Node& node) {
    const Expr& x = node.operands[0];
    Sizes order = node.attributes.ints;
    if (std::ranges::is_sorted(order)) return x;
    if (!made_by(x, op::transpose)) return {};
    for (std::int64_t& axis : order) axis = producer_attributes(x).ints[axis];
    return make(op::transpose, {operand_of(x)}, {.ints = order});
  }

  Expr rewritten_slice(const Node& node) {
    const Expr& x = node.operands[0];
    const std::int64_t axis = node.attributes.ints[0];
    const Dim& size = node.attributes.dims[1];
    Dim begin = node.attributes.dims[0];
    if (begin == 0 && size == x.shape(static_cast<int>(axis))) return x;
    if (can_fail(node) || (!made_by(x, op::slice) && !made_by(x, op::concat)) || producer_attributes(x).ints[0] != axis)
      return {};
    if (made_by(x, op::slice)) {
      if (can_fail(*x.node())) return {};
      return make(op::slice, {operand_of(x)}, {.ints = {axis}, .dims = {producer_attributes(x).dims[0] + begin, size}});
    }
    for (const Expr& part : x.node()->operands) {
      const Dim& width = part.shape(static_cast<int>(axis));
      if (!width.is_constant() || !begin.is_constant() || !size.is_constant() || begin.value() < 0) break;
      if (begin.value() + size.value() <= width.value())
        return make(op::slice, {part}, {.ints = {axis}, .dims = {begin, size}});
      begin = begin - width;
    }
    return {};
  }

  /// Joins slices that lie side by side in one value.
  Expr rewritten_concat(const Node& node) {
    if (node.operands.size() == 1) return node.operands[0];
    const auto is_part = [&](const Expr& x) {
      return made_by(x, op::slice) && producer_attributes(x).ints == node.attributes.ints && !can_fail(*x.node());
    };
    std::vector<Expr> parts;
    for (const Expr& part : node.operands) {
      if (!parts.empty() && is_part(part) && is_part(parts.back()) && operand_of(part).is(operand_of(parts.back()))) {
        const Shape& before = producer_attributes(parts.back()).dims;
        const Shape& own = producer_attributes(part).dims;
        if (before[0] + before[1] == own[0]) {
          parts.back() = make(op::slice, {operand_of(part)},
                              {.ints = node.attributes.ints, .dims = {before[0], before[1] + own[1]}});
          continue;
        }
      }
      parts.push_back(part);
    }
    return parts.size() < node.operands.size() ? make(op::concat, parts, node.attributes) : Expr();
  }

  /// With a vector on either side, as in attention for one query, the product is a broadcast and a sum, which fuse.
  Expr rewritten_batch_matmul(const Node& node) {
    const Shape& shape = node.types[0].shape;
    const int rank = node.output().rank();
    const bool transposed[] = {node.attributes.ints[0] != 0, node.attributes.ints[1] != 0};
    const Dim depth = node.operands[0].shape(transposed[0] ? -2 : -1);
    const auto as_matrix = [&](std::size_t operand, const Dim& rows, const Dim& columns) {
      Shape matrix_shape(shape.begin(), shape.end() - 2);
      matrix_shape.insert(matrix_shape.end(), {rows, columns});
      return reshaped(node.operands[operand], matrix_shape);
    };
    if (depth == 1) return make(op::multiply, {as_matrix(0, shape[rank - 2], 1), as_matrix(1, 1, shape[rank - 1])});
    if (shape[rank - 2] != 1 && shape[rank - 1] != 1) return {};
    const std::size_t vector = shape[rank - 2] == 1 ? 0 : 1;
    const bool depth_is_last = transposed[1 - vector] == (vector == 0);
    const Expr lined_up = depth_is_last ? as_matrix(vector, 1, depth) : as_matrix(vector, depth, 1);
    const Expr terms = make(op::multiply, {lined_up, node.operands[1 - vector]});
    return reshaped(make(op::sum, {terms}, {.ints = {depth_is_last ? rank - 1 : rank - 2}}), shape);
  }

  Expr rewritten_elementwise(const Node& node) {
    const Op* op = node.op;
    const Shape& shape = node.types[0].shape;
    std::vector<Expr> x = node.operands;
    if (!op->traits.may_fail && std::ranges::any_of(x, [](const Expr& y) { return made_by(y, op::broadcast); })) {
      for (Expr& operand : x) operand = made_by(operand, op::broadcast) ? operand_of(operand) : operand;
      return broadcasted(make(*op, x, node.attributes), shape);
    }
    if (op == &op::select) {
      const std::optional<double> condition = fill_value(x[0]);
      return condition ? broadcasted(x[*condition != 0 ? 1 : 2], shape) : Expr();
    }
    if (op == &op::pow && is_filled_with(x[1], 2)) return broadcasted(make(op::multiply, {x[0], x[0]}), shape);
    if (op == &op::negate && made_by(x[0], op::negate)) return operand_of(x[0]);
    if (op == &op::add || op == &op::multiply) {
      const double neutral = op == &op::add ? 0 : 1;
      for (std::size_t i = 0; i < 2; ++i) {
        if (is_filled_with(x[i], neutral)) return broadcasted(x[1 - i], shape);
        if (op == &op::add && made_by(x[i], op::negate)) return make(op::subtract, {x[1 - i], operand_of(x[i])});
      }
    }
    if ((op == &op::subtract && is_filled_with(x[1], 0)) || (op == &op::divide && is_filled_with(x[1], 1))) {
      return broadcasted(x[0], shape);
    }
    if ((op == &op::add || op == &op::subtract) && made_by(x[0], op::variable) && x[0].shape() == shape) {
      return sparse_update(node);
    }
    return {};
  }

  /// A variable plus or minus a multiple of `scatter_add(zeros, ...)` touches only the rows that are scattered to.
  Expr sparse_update(const Node& node) {
    std::vector<std::pair<const Node*, std::size_t>> scalings;  // Each with the position of the scaled operand.
    Expr x = node.operands[1];
    while (!made_by(x, op::scatter_add)) {
      const std::vector<Expr>& in = x.node()->operands;
      std::size_t scaled = 0;
      if ((made_by(x, op::multiply) && is_scalar(in[0])) ||
          (made_by(x, op::select) && is_scalar(in[0]) && is_scalar(in[2]) && is_filled_with(in[2], 0))) {
        scaled = 1;
      } else if (!made_by(x, op::negate) &&
                 !((made_by(x, op::multiply) || made_by(x, op::divide)) && is_scalar(in[1]))) {
        return {};
      }
      scalings.emplace_back(x.node(), scaled);
      x = in[scaled];
    }
    if (!is_filled_with(operand_of(x), 0) || x.shape() != node.types[0].shape) return {};
    Expr values = operand_of(x, 2);
    for (; !scalings.empty(); scalings.pop_back()) {
      const auto [scaling, scaled] = scalings.back();
      std::vector<Expr> operands = scaling->operands;
      operands[scaled] = values;
      values = make(*scaling->op, operands);
    }
    if (node.op == &op::subtract) values = make(op::negate, {values});
    return make(op::scatter_add, {node.operands[0], operand_of(x, 1), values}, producer_attributes(x));
  }

  ValueTable table_;
};

}  // namespace

Program simplify_values(const Program& program) { return rewrite_program<Simplifier>(program); }

}  // namespace gyre
