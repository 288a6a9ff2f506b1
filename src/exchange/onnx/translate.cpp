// The walk over a graph, and its loops.
#include "exchange/onnx/translate.hpp"

#include "core/op.hpp"
#include "core/rewrite.hpp"
#include "exchange/onnx/standard_cell.hpp"

namespace gyre {
namespace {

using Name = OnnxBuilder::Name;

/// ONNX Runtime's LSTM and GRU crash if there are no rows, so this adds one to an empty batch.
class SpareRow {
 public:
  SpareRow(OnnxBuilder& onnx, const Dim& rows)
      : onnx_(onnx), rows_(rows), count_(onnx.cast(onnx.add("Equal", {onnx.size(rows), onnx.size(0)}), int64)) {}

  /// `pads` are as for ONNX's Pad, with 1 where the row goes.
  Name add(const Name& x, const Sizes& pads) const {
    return onnx_.add("Pad", {x, onnx_.add("Mul", {onnx_.integers(pads), count_})});
  }
  Name drop(const Name& x, std::int64_t axis) const { return onnx_.slice(x, axis, 0, rows_); }

 private:
  OnnxBuilder& onnx_;
  Dim rows_;
  Name count_;
};

/// Runtimes disagree on what the standard ops do with an empty row, and some refuse an empty sequence. So every row
/// runs for at least one step, and the results of the empty ones are then put right.
void translate_standard_cell(OnnxBuilder& onnx, const Node& node, StandardCell cell) {
  const Loop& loop = loop_of(node);
  const Expr& source = loop.sequences[0].source;
  const Dim& steps = source.shape(0);
  const Name lengths = loop.lengths.defined()
                           ? onnx.checked(onnx(loop.lengths), loop.lengths.dtype(), steps + 1, "a length")
                           : onnx.add("Expand", {onnx.size(steps), onnx.sizes({source.shape(1)})});
  const Name counts = onnx.cast(lengths, int32);
  const Name has_steps = onnx.add("Unsqueeze", {onnx.cast(counts, boolean), onnx.integers({1})});
  const Name zero = onnx.number(float32, 0);
  const Name spare_step = onnx.add("Expand", {zero, onnx.sizes({1, source.shape(1), source.shape(2)})});
  const SpareRow spare(onnx, source.shape(1));

  OnnxNode run{cell.op, onnx.fresh_name(cell.op)};
  run.inputs = {spare.add(onnx.add("Concat", {onnx(source), spare_step}, {{"axis", 0}}), {0, 0, 0, 0, 1, 0}),
                onnx.constant(cell.input_weights, "W"), onnx.constant(cell.state_weights, "R"),
                onnx.constant(cell.biases, "B"), onnx.add("Max", {spare.add(counts, {0, 1}), onnx.number(int32, 1)})};
  run.outputs = {onnx.fresh_name("sequence")};
  for (const std::size_t state : cell.states) {
    run.inputs.push_back(
        onnx.add("Unsqueeze", {spare.add(onnx(loop.carries[state].initial), {0, 0, 1, 0}), onnx.integers({0})}));
    run.outputs.push_back(onnx.fresh_name("final"));
  }
  if (cell.peepholes.size() > 0) run.inputs.push_back(onnx.constant(cell.peepholes, "P"));
  run.attributes = std::move(cell.attributes);
  run.attributes.push_back({"direction", loop.reverse ? "reverse" : "forward"});
  onnx.add(run);

  const LoopResults results(node);
  for (std::size_t i = 0; i < cell.states.size(); ++i) {
    const Name last = spare.drop(onnx.add("Squeeze", {run.outputs[i + 1], onnx.integers({0})}), 0);
    const Name initial = onnx(loop.carries[cell.states[i]].initial);
    onnx.bind(results.finals[cell.states[i]], onnx.add("Where", {has_steps, last, initial}));
  }
  for (const Expr& stack : results.stacks) {
    const Name all = onnx.slice(onnx.add("Squeeze", {run.outputs[0], onnx.integers({1})}), 0, 0, steps);
    onnx.bind(stack, onnx.add("Where", {has_steps, spare.drop(all, 1), zero}));
  }
  onnx.bind(results.steps_taken, onnx.size(steps));
}

/// The body of a Loop, whose last carry counts the steps if the loop has a stop condition.
std::shared_ptr<OnnxGraph> translate_body(OnnxBuilder& onnx, const Node& node) {
  const Loop& loop = loop_of(node);
  auto body = std::make_shared<OnnxGraph>(OnnxGraph{onnx.fresh_name("body")});
  const auto add_input = [&](const char* hint, const Type& type) {
    body->inputs.push_back({onnx.fresh_name(hint), type});
    return body->inputs.back().name;
  };
  const auto add_output = [&](const Name& value, const Type& type) {
    onnx.add_output(value, onnx.fresh_name("result"), type);
  };
  onnx.open(*body);
  const Name step = add_input("step", {int64, {}});
  const Name running = add_input("running", {boolean, {}});
  for (const Loop::Carry& carry : loop.carries) onnx.bind(carry.parameter, add_input("carry", type_of(carry.initial)));
  const Name index = loop.reverse ? onnx.add("Sub", {onnx.size(node.attributes.dims[0] - 1), step}) : step;
  onnx.bind(loop.scope->index, index);
  for (const Loop::Sequence& sequence : loop.sequences) {
    onnx.bind(sequence.parameter, onnx.add("Gather", {onnx(sequence.source), index}));
  }
  translate_to_onnx(onnx, loop.results(), loop.scope);
  onnx.set_layer(node.layer);
  add_output(loop.stops() ? onnx(loop.proceed) : running, {boolean, {}});
  for (const Loop::Carry& carry : loop.carries) add_output(onnx(carry.next), type_of(carry.next));
  if (loop.stops()) add_output(onnx.add("Add", {add_input("taken", {int64, {}}), onnx.size(1)}), {int64, {}});
  for (const Loop::Output& output : loop.outputs) add_output(onnx(output.value), type_of(output.value));
  onnx.close();
  return body;
}

/// Loop, unlike Scan, can take no step and can stop early.
void translate_plain_loop(OnnxBuilder& onnx, const Node& node) {
  const Loop& loop = loop_of(node);
  const LoopResults results(node);
  OnnxNode run{"Loop", onnx.fresh_name("Loop")};
  run.inputs = {loop.steps ? onnx.size(*loop.steps) : "", loop.stops() ? onnx(loop.enter) : onnx.number(boolean, 1)};
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    run.inputs.push_back(onnx(loop.carries[i].initial));
    onnx.bind(results.finals[i], run.outputs.emplace_back(onnx.fresh_name("final")));
  }
  if (loop.stops()) run.inputs.push_back(onnx.size(0));
  onnx.bind(results.steps_taken, loop.stops() ? run.outputs.emplace_back(onnx.fresh_name("taken")) : run.inputs[0]);
  for (const Expr& stack : results.stacks) onnx.bind(stack, run.outputs.emplace_back(onnx.fresh_name("stack")));
  if (run.outputs.empty()) return;
  run.attributes = {{"body", translate_body(onnx, node)}};
  onnx.add(std::move(run));
  for (const Expr& stack : results.stacks) {
    // After no steps, a runtime does not know the shape of an element.
    const Name shaped = onnx.reshape(onnx(stack), stack.shape());
    onnx.bind(stack, loop.reverse ? onnx.flip(shaped, 0) : shaped);
  }
}

void translate_loop(OnnxBuilder& onnx, const Node& node) {
  const Loop& loop = loop_of(node);
  if (std::optional<StandardCell> cell = match_standard_cell(loop)) {
    translate_standard_cell(onnx, node, std::move(*cell));
  } else if (loop.lengths.defined()) {
    const ReopenedScope around(node.output().graph(), node.scope);
    const LayerLabel label(node.output().graph(), node.layer);
    const std::vector<Expr> masked = without_lengths(node);
    translate_to_onnx(onnx, masked, node.scope);
    for (std::size_t i = 0; i < masked.size(); ++i) onnx.bind(node.output(static_cast<int>(i)), onnx(masked[i]));
  } else {
    translate_plain_loop(onnx, node);
  }
}

}  // namespace

void translate_to_onnx(OnnxBuilder& onnx, std::span<const Expr> results, const Scope* scope) {
  for (const Node* node : nodes_needed(results, scope)) {
    if (node->op == &op::constant || onnx.is_bound(node->output())) continue;
    onnx.set_layer(node->layer);
    if (node->op == &op::loop) {
      translate_loop(onnx, *node);
    } else {
      onnx.bind(node->output(), translate_op(onnx, *node));
    }
  }
}

}  // namespace gyre
