#include "exchange/onnx_import/batch_axis.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"
#include "exchange/onnx_import/loop_builder.hpp"
#include "exchange/onnx_import/operators/call.hpp"

namespace gyre::onnx_import {
namespace {

/// Copies only what depends on a value that was bound.
class DependentCopier : public Rewriter {
 public:
  using Rewriter::Rewriter;

 protected:
  bool is_untouched(const Node& node) const {
    const auto stays = [&](const Expr& x) { return (*this)(x).is(x); };
    return node.scope == root_scope(target()) && std::ranges::all_of(node.operands, stays) &&
           std::ranges::all_of(node.sizes, stays);
  }

  std::vector<Expr> visit(const Node& node) override { return is_untouched(node) ? node.outputs() : copy(node); }
};

/// A value has rows if its replacement has one more axis than it has.
class RowAdder : public DependentCopier {
 public:
  RowAdder(Graph& graph, Dim batch) : DependentCopier(graph), batch_(std::move(batch)) {}

  Expr with_rows(const Expr& x) const {
    const Expr now = (*this)(x);
    return has_rows(x) ? now : broadcast_to(now, joined({batch_}, now.shape()));
  }

 private:
  bool has_rows(const Expr& x) const { return x.defined() && (*this)(x).rank() > x.rank(); }

  /// With as many axes after the rows as a result of `rank` axes has, so that it broadcasts as before.
  Expr aligned(const Expr& x, int rank) const {
    Expr now = (*this)(x);
    if (!has_rows(x)) return now;
    Shape shape = now.shape();
    shape.insert(shape.begin() + 1, static_cast<std::size_t>(rank - x.rank()), 1);
    return reshape(now, shape);
  }

  std::vector<Expr> visit(const Node& node) override {
    const auto has_own_rows = [&](const Expr& x) { return has_rows(x); };
    if (std::ranges::any_of(node.sizes, has_own_rows)) fail("a size depends on an example's values");
    if (std::ranges::none_of(node.operands, has_own_rows)) return DependentCopier::visit(node);
    if (node.op == &op::loop) return loop_with_rows(loop_of(node));
    return {op_with_rows(node)};
  }

  Expr op_with_rows(const Node& node) const {
    const Op* kind = node.op;
    const Expr& first = node.operands[0];
    Attributes attributes = attributes_of(node);
    std::vector<Expr> operands = (*this)(node.operands);
    if (kind->traits.elementwise || kind == &op::broadcast) {
      for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = aligned(node.operands[i], node.output().rank());
    } else if (kind == &op::concat || kind == &op::batch_matmul) {
      for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = with_rows(node.operands[i]);
    } else if (kind == &op::matmul && has_rows(node.operands[1])) {
      const Shape leading = part_of_shape(with_rows(first), 1, first.rank());
      const Expr left = reshape(with_rows(first), {batch_, element_count(leading), operands[0].shape(-1)});
      const Expr product = matmul(left, attributes.ints[0] != 0 ? transpose(operands[1]) : operands[1]);
      return reshape(product, joined(joined({batch_}, leading), {product.shape(-1)}));
    } else if (kind == &op::gather && !has_rows(first)) {
      return move_axis(apply(*kind, operands, attributes), static_cast<int>(attributes.ints[0]), 0);
    } else if (kind == &op::gather || kind == &op::scatter_add) {
      if (has_rows(node.operands[1])) fail("each example has its own table and its own indices");
      operands[0] = with_rows(first);
      if (kind == &op::scatter_add) operands[2] = with_rows(node.operands[2]);
    }
    constexpr const Op* along_axes[] = {&op::transpose, &op::flip, &op::slice,  &op::pad,    &op::concat,
                                        &op::sum,       &op::max,  &op::argmax, &op::gather, &op::scatter_add};
    if (std::ranges::count(along_axes, kind) > 0) {
      for (std::int64_t& axis : attributes.ints) ++axis;
      if (kind == &op::transpose) attributes.ints.insert(attributes.ints.begin(), 0);
    } else if (kind == &op::broadcast || kind == &op::reshape || kind == &op::check_shape) {
      attributes.dims.insert(attributes.dims.begin(), batch_);
    } else if (!kind->traits.elementwise && !kind->traits.view && kind != &op::matmul && kind != &op::batch_matmul) {
      fail("the op ", kind->name, " cannot take a batch");
    }
    return apply(*kind, operands, attributes);
  }

  std::vector<Expr> loop_with_rows(const Loop& loop) {
    if (loop.stops() || loop.lengths.defined()) fail("examples may take different numbers of steps");
    std::vector<Expr> starts;
    std::vector<Expr> sources;
    for (const Loop::Carry& carry : loop.carries) {
      if (type_of(carry.initial).array) fail("a value changes its shape from step to step");
      starts.push_back(with_rows(carry.initial));
    }
    for (const Loop::Sequence& sequence : loop.sequences)
      sources.push_back(has_rows(sequence.source) ? move_axis((*this)(sequence.source), 0, 1)
                                                  : (*this)(sequence.source));
    LoopBuilder copy(
        target(), {.name = loop.name, .steps = (*this)(*loop.steps), .reverse = loop.reverse, .branch = loop.branch});
    bind(loop.scope->index, copy.index());
    for (std::size_t i = 0; i < starts.size(); ++i) bind(loop.carries[i].parameter, copy.add_carry(starts[i]));
    for (std::size_t i = 0; i < sources.size(); ++i) bind(loop.sequences[i].parameter, copy.add_sequence(sources[i]));
    run(loop.results(), loop.scope);
    for (std::size_t i = 0; i < starts.size(); ++i) copy.set_next(i, with_rows(loop.carries[i].next));
    for (const Loop::Output& output : loop.outputs) copy.add_output(with_rows(output.value));
    const LoopResults done = copy.finish();
    std::vector<Expr> results = done.finals;
    for (const Expr& stack : done.stacks) results.push_back(move_axis(stack, 1, 0));
    results.push_back(done.steps_taken);
    return results;
  }

  Dim batch_;
};

}  // namespace

std::vector<Expr> for_each_row(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                               const std::vector<Expr>& rows) {
  Graph& graph = rows[0].graph();
  LoopBuilder loop(graph, {.name = "rows", .steps = rows[0].shape(0)});
  DependentCopier copier(graph);
  for (std::size_t i = 0; i < inputs.size(); ++i) copier.bind(inputs[i], loop.add_sequence(rows[i]));
  for (const Expr& output : copier.run(outputs, root_scope(graph))) loop.add_output(output);
  return loop.finish().stacks;
}

std::vector<Expr> for_all_rows(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                               const std::vector<Expr>& rows) {
  RowAdder adder(rows[0].graph(), rows[0].shape(0));
  for (std::size_t i = 0; i < inputs.size(); ++i) adder.bind(inputs[i], rows[i]);
  adder.run(outputs, root_scope(rows[0].graph()));
  std::vector<Expr> results;
  for (const Expr& output : outputs) results.push_back(adder.with_rows(output));
  return results;
}

std::vector<Expr> for_rows(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                           const std::vector<Expr>& rows) {
  try {
    return for_all_rows(inputs, outputs, rows);
  } catch (const Error&) {
    return for_each_row(inputs, outputs, rows);
  }
}

}  // namespace gyre::onnx_import
