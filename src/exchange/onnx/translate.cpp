// The walk over a graph, and its loops.
#include "exchange/onnx/translate.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"
#include "exchange/onnx/recurrent_op.hpp"

namespace gyre {
namespace {

using Name = OnnxBuilder::Name;
using Used = std::unordered_set<Expr>;

bool reads(const Loop& loop, const Expr& parameter) {
  const auto is_it = [&](const Expr& x) { return x.is(parameter); };
  return std::ranges::any_of(loop.results(), is_it) ||
         std::ranges::any_of(loop.nodes, [&](const Node* node) { return std::ranges::any_of(node->operands, is_it); });
}

/// The next value of a carry that the body does not read, as that of a `cond`, written so that it does.
/// OpenVINO would drop the initial value, which is the result if there is no step.
Name next_after_reading(OnnxBuilder& onnx, const Loop::Carry& carry, const Name& step) {
  const Name before = onnx(carry.parameter);
  const Name next = onnx(carry.next);
  if (type_of(carry.next).array) return onnx.add("Concat", {onnx.slice(before, 0, 0, 0), next}, {{"axis", 0}});
  return onnx.where(onnx.add("Less", {step, onnx.size(0)}), before, next, carry.next.dtype());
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
  for (const Loop::Carry& carry : loop.carries) {
    const Name next = reads(loop, carry.parameter) ? onnx(carry.next) : next_after_reading(onnx, carry, step);
    add_output(next, type_of(carry.next));
  }
  if (loop.stops()) add_output(onnx.add("Add", {add_input("taken", {int64, {}}), onnx.size(1)}), {int64, {}});
  for (const Loop::Output& output : loop.outputs) add_output(onnx(output.value), type_of(output.value));
  onnx.close();
  return body;
}

/// Loop, unlike Scan, can take no step and can stop early.
void translate_plain_loop(OnnxBuilder& onnx, const Node& node, const Used& used) {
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
  for (const Expr& last : results.finals) {
    if (used.contains(last)) onnx.bind(last, onnx.secured(onnx(last), type_of(last)));
  }
  for (const Expr& stack : results.stacks) {
    // After no steps, a runtime does not know the shape of an element, and OpenVINO gives the last call's stack.
    const Name flat = onnx.add("Flatten", {onnx(stack)}, {{"axis", 0}});
    const Name shaped = onnx.reshape(onnx.slice(flat, 1, 0, element_count(stack.shape())), stack.shape());
    onnx.bind(stack, loop.reverse ? onnx.flip(shaped, 0) : shaped);
  }
}

void translate_any_loop(OnnxBuilder& onnx, const Node& node, const Used& used) {
  if (!loop_of(node).lengths.defined()) return translate_plain_loop(onnx, node, used);
  const ReopenedScope around(node.output().graph(), node.scope);
  const LayerLabel label(node.output().graph(), node.layer);
  const std::vector<Expr> masked = without_lengths(node);
  const std::vector<Expr> outputs = node.outputs();
  onnx.small_values.search(masked, node.scope);
  std::vector<Expr> needed{masked.back()};
  for (std::size_t i = 0; i < masked.size(); ++i) {
    if (used.contains(outputs[i])) needed.push_back(masked[i]);
    if (onnx.small_values.matter(outputs[i])) onnx.small_values.mark(masked[i]);
  }
  translate_to_onnx(onnx, needed, node.scope);
  for (std::size_t i = 0; i < masked.size(); ++i) onnx.bind(outputs[i], onnx(masked[i]));
}

/// The LSTM op where it applies peepholes, and a Loop elsewhere. ONNX Runtime keeps only the first as it loads the
/// file.
void translate_with_peepholes(OnnxBuilder& onnx, const Node& node, const StandardCell& cell, const Used& used) {
  std::vector<Expr> results = node.outputs();
  std::erase_if(results, [&](const Expr& x) { return !used.contains(x) || x.is(LoopResults(node).steps_taken); });
  if (results.empty()) return;
  const auto branch = [&](const auto& translate) {
    auto graph = std::make_shared<OnnxGraph>(OnnxGraph{onnx.fresh_name("branch")});
    onnx.open(*graph);
    translate();
    for (const Expr& result : results) onnx.add_output(onnx(result), onnx.fresh_name("result"), type_of(result));
    onnx.close();
    return graph;
  };
  OnnxNode choice{"If", onnx.fresh_name("If"), {peepholes_work(onnx)}};
  choice.attributes = {{"then_branch", branch([&] { translate_recurrent_op(onnx, node, cell, used); })},
                       {"else_branch", branch([&] { translate_any_loop(onnx, node, used); })}};
  for (const Expr& result : results) onnx.bind(result, choice.outputs.emplace_back(onnx.fresh_name("chosen")));
  onnx.add(std::move(choice));
  for (const Expr& result : results) onnx.bind(result, onnx.secured(onnx(result), type_of(result)));
}

void translate_loop(OnnxBuilder& onnx, const Node& node, const Used& used) {
  const Loop& loop = loop_of(node);
  std::optional<StandardCell> cell = match_standard_cell(loop);
  if (!cell) return translate_any_loop(onnx, node, used);
  if (cell->peepholes.size() > 0) {
    translate_with_peepholes(onnx, node, *cell, used);
  } else {
    translate_recurrent_op(onnx, node, std::move(*cell), used);
  }
  onnx.bind(LoopResults(node).steps_taken, onnx.size(loop.sequences[0].source.shape(0)));
}

}  // namespace

void translate_to_onnx(OnnxBuilder& onnx, std::span<const Expr> results, const Scope* scope) {
  const std::vector<Node*> nodes = nodes_needed(results, scope);
  Used used(results.begin(), results.end());
  for (const Node* node : nodes) used.insert(node->operands.begin(), node->operands.end());
  for (const Node* node : nodes) {
    // A loop's last output, the number of its steps, is always bound.
    if (node->op == &op::constant || onnx.is_bound(node->outputs().back())) continue;
    onnx.set_layer(node->layer);
    if (node->op == &op::loop) {
      translate_loop(onnx, *node, used);
    } else {
      onnx.bind(node->output(), translate_op(onnx, *node));
    }
  }
}

}  // namespace gyre
