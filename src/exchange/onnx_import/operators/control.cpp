// If and Scan. Loop has a file of its own.
#include <algorithm>

#include "core/messages/suggest.hpp"
#include "exchange/onnx_import/loop_builder.hpp"
#include "exchange/onnx_import/operators/bodies.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

Expr give_all(Call& c, const std::vector<Value>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) c.give(i, values[i]);
  return {};
}

/// One side of an If, as a loop of one step or none.
struct Branch {
  Branch(Call& c, const FileGraph& body, const Expr& taken)
      : loop(c.graph, {.name = c.node.name, .steps = Dim::of(cast(taken, int64)), .branch = true}) {
    std::vector<Translator::Problem>& problems = c.translator.problems;
    const std::size_t earlier = problems.size();
    try {
      const std::vector<Value> outputs = c.run(body, {});
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (outputs[i].list) fail<Unsupported>("a branch that is chosen as the model runs cannot give a sequence");
        results.push_back(with_declared_sizes(c, outputs[i], body.outputs[i], loop.loop.scope));
      }
    } catch (const GraphFailed&) {
      own_problems.assign(problems.begin() + static_cast<std::ptrdiff_t>(earlier), problems.end());
      problems.resize(earlier);
      failed = true;
    }
    loop.close();
  }

  /// Whether it would fail in any runtime, as when it is meant for inputs of other sizes.
  bool can_never_run() const {
    return !own_problems.empty() && std::ranges::none_of(own_problems, &Translator::Problem::unsupported);
  }

  /// Its results if it is taken, and else `otherwise`.
  std::vector<Expr> finish(Graph& graph, const std::vector<Packing>& packings, std::vector<Expr> otherwise) {
    std::vector<Expr> packed;
    {
      const ReopenedScope inside(graph, loop.loop.scope);
      for (std::size_t i = 0; i < packings.size(); ++i) {
        for (const Expr& part : packings[i].pack(results[i])) packed.push_back(part);
      }
    }
    for (std::size_t i = otherwise.size(); i < packed.size(); ++i)
      otherwise.push_back(zeros_of(graph, type_of(packed[i])));
    {
      const ReopenedScope inside(graph, loop.loop.scope);
      for (std::size_t i = 0; i < packed.size(); ++i) {
        loop.add_carry(otherwise[i]);
        loop.set_next(i, packed[i]);
      }
    }
    return loop.finish().finals;
  }

  LoopBuilder loop;
  std::vector<Expr> results;
  bool failed = false;
  std::vector<Translator::Problem> own_problems;
};

/// Runs `body` whatever the condition, and makes the call fail unless `taken` holds.
Expr only_branch(Call& c, const FileGraph& body, const Expr& taken, const std::string& why_not_other) {
  const std::string title = message("one branch of the node ", in_quotes(c.node.name));
  c.translator.warnings.insert(message(title, " is left out, so a call that takes it fails: ", why_not_other));
  const Expr holds = check_index(cast(!taken, int64), 1, title + " cannot run; its choice") == 0;
  std::vector<Value> results = c.run(body, {});
  for (Value& result : results) {
    const Expr value = c.translator.tensor_of(result);
    result = select(holds, value, zeros_like(value));
  }
  return give_all(c, results);
}

bool is_only(const FileGraph& body, std::string_view op) {
  return std::ranges::all_of(body.nodes, [&](const FileNode& node) { return node.op == op || node.op == "Constant"; });
}

Expr if_op(Call& c) {
  const FileGraph& if_true = *c.required("then_branch", Attribute::Kind::graph).graph;
  const FileGraph& if_false = *c.required("else_branch", Attribute::Kind::graph).graph;
  if (if_true.outputs.size() != if_false.outputs.size()) fail("its branches differ in their number of outputs");
  const Expr condition = c.scalar(0);
  if (condition.dtype() != boolean) fail("its condition must be a boolean, but is ", condition);
  if (const std::optional<Tensor> fixed = c.known.fixed_value(condition))
    return give_all(c, c.run(fixed->item<bool>() ? if_true : if_false, {}));

  Branch first(c, if_true, condition);
  Branch second(c, if_false, !condition);
  if (first.can_never_run() && !second.failed) return only_branch(c, if_false, !condition, first.own_problems[0].text);
  if (second.can_never_run() && !first.failed) return only_branch(c, if_true, condition, second.own_problems[0].text);
  if (first.failed || second.failed) {
    for (const Branch* branch : {&first, &second})
      c.translator.problems.insert(c.translator.problems.end(), branch->own_problems.begin(),
                                   branch->own_problems.end());
    throw GraphFailed();
  }
  // So PyTorch writes a squeeze of a free axis, which does nothing unless that is 1.
  if (first.results.size() == 1 && first.results[0].rank() + 1 == second.results[0].rank() &&
      is_only(if_true, "Squeeze"))
    return only_branch(c, if_true, condition, "Gyre takes the axis that the other squeezes to be 1");
  std::vector<Packing> packings;
  for (std::size_t i = 0; i < first.results.size(); ++i) {
    const Expr& a = first.results[i];
    const Expr& b = second.results[i];
    if (a.rank() != b.rank() || a.dtype() != b.dtype()) {
      fail<Unsupported>(
          "its branches give ", a, " and ", b,
          ", so its condition must be known before the model runs; fix the inputs with --shape or --constant");
    }
    Packing& packing = packings.emplace_back(a);
    for (int axis = 0; axis < a.rank(); ++axis) packing.varies[axis] = a.shape(axis) != b.shape(axis);
  }
  const std::vector<Expr> chosen = second.finish(c.graph, packings, first.finish(c.graph, packings, {}));
  std::size_t next = 0;
  for (std::size_t i = 0; i < packings.size(); ++i) c.give(i, packings[i].unpack(c.known, chosen, next));
  return {};
}

Expr scan_op(Call& c) {
  const FileGraph& body = *c.required("body", Attribute::Kind::graph).graph;
  const std::vector<Expr> inputs = c.all_inputs();
  const std::int64_t scanned = c.required("num_scan_inputs", Attribute::Kind::integer).integers[0];
  if (scanned < 1 || scanned > std::ssize(inputs)) fail("it has the bad num_scan_inputs ", scanned);
  const std::size_t states = inputs.size() - static_cast<std::size_t>(scanned);
  if (body.outputs.size() < states) fail("its body has too few outputs");
  const auto one_each = [&](const char* name, std::size_t count) {
    Sizes numbers = c.integers(name, Sizes(count));
    if (numbers.size() != count) fail("its ", name, " must have ", count, " numbers");
    return numbers;
  };
  const Sizes input_axes = one_each("scan_input_axes", inputs.size() - states);
  const Sizes input_reversed = one_each("scan_input_directions", inputs.size() - states);
  const Sizes output_axes = one_each("scan_output_axes", body.outputs.size() - states);
  const Sizes output_reversed = one_each("scan_output_directions", body.outputs.size() - states);

  std::vector<Expr> sequences;
  for (std::size_t i = 0; i < input_axes.size(); ++i) {
    const Expr& given = inputs[states + i];
    Expr x = move_axis(given, axis_in(input_axes[i], given.rank()), 0);
    if (i > 0) x = require_shape(x, joined({sequences[0].shape(0)}, part_of_shape(x, 1, x.rank())), "Scan: an input");
    sequences.push_back(input_reversed[i] != 0 ? flip(x, 0) : x);
  }
  c.translator.recurrences.push_back({sequences[0].shape(0)});
  LoopBuilder loop(c.graph, {.name = c.node.name, .steps = sequences[0].shape(0)});
  std::vector<Value> seen;
  for (std::size_t i = 0; i < states; ++i) seen.emplace_back(loop.add_carry(inputs[i]));
  for (const Expr& sequence : sequences) seen.emplace_back(loop.add_sequence(sequence));
  const std::vector<Value> outputs = c.run(body, seen);
  for (std::size_t i = 0; i < states; ++i) loop.set_next(i, c.translator.tensor_of(outputs[i]));
  for (std::size_t i = states; i < outputs.size(); ++i)
    loop.add_output(with_declared_sizes(c, outputs[i], body.outputs[i], loop.loop.scope));
  const LoopResults results = loop.finish();
  for (std::size_t i = 0; i < states; ++i) c.give(i, results.finals[i]);
  for (std::size_t i = 0; i < results.stacks.size(); ++i) {
    const Expr all = output_reversed[i] != 0 ? flip(results.stacks[i], 0) : results.stacks[i];
    c.give(states + i, move_axis(all, 0, axis_in(output_axes[i], all.rank())));
  }
  return {};
}

}  // namespace

Operators control_operators() { return {{"If", if_op}, {"Loop", loop_op}, {"Scan", scan_op}}; }

}  // namespace gyre::onnx_import
