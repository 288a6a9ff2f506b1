// Walks a graph for `FlatLowering`, and writes out its loops. The body of a loop is taken node by node and not step by
// step: each node is lowered for as many steps at once as have its operands. So what needs no state is hoisted, and a
// product reads its weights once for all those steps.
#include "compile/flat/flatten.hpp"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "compile/flat/flat_rows.hpp"
#include "compile/flat/flat_values.hpp"
#include "core/graph/dim_terms.hpp"
#include "core/loops/loop.hpp"
#include "core/ops/int8.hpp"
#include "core/ops/support.hpp"
#include "gyre/core/error.hpp"

namespace gyre {
namespace {

/// Two tiles of a product.
constexpr std::int64_t flat_chunk_steps = 12;
/// What it costs to compile a node for one step, beside its elements.
constexpr std::int64_t instance_cost = 64;
/// A flat program reads int8 weights as floats, and so forgoes the faster kernels of a row program.
constexpr std::int64_t int8_weight_cost = 16;
/// A product of so many rows runs at nearly full speed. With fewer it waits for its weights, which a batch would share.
constexpr std::int64_t full_speed_rows = 6;

/// Knows which values depend on nothing but constants and named sizes.
class FixedValues {
 public:
  bool contains(const Expr& x) {
    for (const Node* node : unknown_behind(x)) {
      const auto is_fixed = [&](const Expr& y) { return known_.at(y.node()); };
      known_[node] = node->op == &op::constant || node->op == &op::symbol ||
                     (node->op->evaluate != nullptr && std::ranges::all_of(node->operands, is_fixed) &&
                      std::ranges::all_of(node->sizes, is_fixed));
    }
    return known_.at(x.node());
  }

  /// The nodes behind `x` for which `is_done` is false, each after those that it needs. Loops end the walk.
  template <class IsDone>
  static std::vector<const Node*> nodes_behind(const Expr& x, const IsDone& is_done) {
    std::vector<const Node*> found;
    std::unordered_set<const Node*> seen;
    const auto reach = [&](const Expr& y) {
      if (!is_done(y) && seen.insert(y.node()).second) found.push_back(y.node());
    };
    reach(x);
    for (std::size_t visited = 0; visited < found.size();) {
      const Node& node = *found[visited++];
      if (node.op->evaluate == nullptr) continue;
      std::ranges::for_each(node.operands, reach);
      std::ranges::for_each(node.sizes, reach);
    }
    std::ranges::sort(found, {}, &Node::id);
    return found;
  }

 private:
  std::vector<const Node*> unknown_behind(const Expr& x) const {
    return nodes_behind(x, [&](const Expr& y) { return known_.contains(y.node()); });
  }

  std::unordered_map<const Node*, bool> known_;
};

/// The elements of the constant matrices that `nodes` multiply by, as they count against the limit.
std::int64_t count_weights(std::span<Node* const> nodes, FixedValues& fixed) {
  std::int64_t count = 0;
  for (const Node* node : nodes) {
    if (node->op == &op::loop) count += count_weights(loop_of(*node).nodes, fixed);
    if ((node->op != &op::matmul && node->op != &op::batch_matmul) || !fixed.contains(node->operands[1])) continue;
    Sizes sizes;
    for (const Dim& size : node->operands[1].shape()) sizes.push_back(size.is_constant() ? size.value() : 1);
    count += checked_count(sizes) * (is_int8(*node) ? int8_weight_cost : 1);
  }
  return count;
}

bool has_few_weights(std::span<Node* const> nodes, FixedValues& fixed, const FlatLimits& limits) {
  const std::int64_t count = count_weights(nodes, fixed);
  return count > 0 && count <= limits.max_weights;
}

/// The values of one step of a loop, or with no loop those outside all.
struct Frame {
  Frame* outer = nullptr;
  const Loop* loop = nullptr;
  std::unordered_map<Expr, FlatValue> values;
};

/// The steps of one run of a loop, in the order in which they are taken.
using Frames = std::deque<Frame>;

/// An input or an output of a program. Its shape may have the steps before those of the value.
struct Port {
  Expr value;
  Sizes shape;
};

class Flattener {
 public:
  Flattener(int lanes, FixedValues& fixed, FlatPlan& plan) : lowering_(lanes), fixed_(fixed), plan_(plan) {}

  FlatProgram graph(std::vector<Node*> nodes) {
    for (const Node* node : nodes) {
      if (node->op == &op::input) add_input(node->output());
      if (node->op == &op::symbol) fold_outside(node->output());
    }
    std::erase_if(nodes, [&](const Node* node) { return find(outside_, node->output()) != nullptr; });
    std::vector<Frames> runs(1);
    Frame& frame = runs[0].emplace_back(Frame{.values = std::move(outside_.values)});
    run(nodes, plan_.outputs, runs);
    for (const Expr& x : plan_.outputs) add_output(x, value(frame, x));
    return finish();
  }

  FlatProgram loop(const Node& node, std::int64_t steps) {
    const Loop& loop = loop_of(node);
    for (const Expr& x : loop.invariants) {
      if (fixed_.contains(x)) {
        fold_outside(x);
      } else {
        add_input(x);
      }
    }
    std::vector<FlatValue> operands;
    for (const Loop::Carry& carry : loop.carries) operands.push_back(input_like(carry.parameter, {}));
    for (const Loop::Sequence& sequence : loop.sequences) operands.push_back(input_like(sequence.parameter, {steps}));
    std::vector<Frames> runs;
    runs.push_back(start_loop(loop, outside_, operands, steps, false));
    run(loop.nodes, loop.results(), runs);
    const std::vector<FlatValue> results = loop_results(loop, runs[0]);
    auto result = results.begin();
    for (const Loop::Carry& carry : loop.carries) add_output(carry.parameter, *result++);
    for (const Loop::Output& output : loop.outputs) add_output(output.value, *result++);
    return finish();
  }

  /// The nodes outside the loop that were computed at once.
  const std::vector<const Node*>& folded() const { return folded_; }

 private:
  FlatProgram finish() {
    FlatProgram program = std::move(lowering_).finish();
    for (std::size_t i = 0; i < inputs_.size(); ++i) program.inputs[i].row_size = row_size(inputs_[i]);
    for (std::size_t i = 0; i < outputs_.size(); ++i) program.outputs[i].row_size = row_size(outputs_[i]);
    return program;
  }

  std::int64_t row_size(const Port& port) const {
    const RowAxis axis = batch_axis_of(port.value, plan_.batch);
    return axis < 0 ? 0 : checked_count(std::span(port.shape).last(port.value.rank() - axis));
  }

  FlatValue input_like(const Expr& x, Sizes shape) {
    if (x.dtype() != float32 || type_of(x).array) fail("a flat program takes only float32");
    std::vector<Expr> atoms;
    for (const Dim& dim : x.shape()) collect_atoms(dim, atoms);
    for (const Expr& atom : atoms) fold_outside(atom);
    for (const std::int64_t size : sizes(outside_, x.shape())) shape.push_back(size);
    inputs_.push_back({x, shape});
    return lowering_.input(shape);
  }

  void add_input(const Expr& x) {
    outside_.values[x] = input_like(x, {});
    plan_.inputs.push_back(x);
  }

  void add_output(const Expr& x, const FlatValue& result) {
    if (x.dtype() != float32) fail("a flat program gives only float32");
    outputs_.push_back({x, result.tensor.shape()});
    lowering_.output(result);
  }

  void fold_outside(const Expr& x) {
    if (!fixed_.contains(x)) fail("a flat program needs fixed sizes");
    for (const Node* node : FixedValues::nodes_behind(x, [&](const Expr& y) { return find(outside_, y) != nullptr; })) {
      const Expr result = node->output();
      folded_.push_back(node);
      if (node->op != &op::symbol) {
        outside_.values[result] = lowering_.lower(*node, {instance(*node, node->operands, outside_)})[0];
        continue;
      }
      if (plan_.batch.defined() && !plan_.batch.is(result)) fail("a flat program needs fixed sizes");
      plan_.batch = result;
      outside_.values[result] = {std::int64_t{1}, true};
    }
  }

  /// Null if it has not been lowered yet.
  static const FlatValue* find(Frame& start, const Expr& x) {
    Frame* frame = &start;
    while (frame->loop != nullptr && frame->loop->scope != x.node()->scope) frame = frame->outer;
    if (made_by(x, op::constant))
      return &frame->values.try_emplace(x, FlatValue{x.node()->attributes.tensor, true}).first->second;
    const auto found = frame->values.find(x);
    return found == frame->values.end() ? nullptr : &found->second;
  }

  static const FlatValue& value(Frame& frame, const Expr& x) {
    const FlatValue* found = find(frame, x);
    if (found == nullptr) fail("a flat program does not know the value ", x);
    return *found;
  }

  static Sizes sizes(Frame& frame, const Shape& shape) {
    Sizes result;
    for (const Dim& dim : shape) {
      result.push_back(DimTerms::evaluate(dim, [&](const Expr& atom) {
                         return Dim(integer_at(value(frame, atom).tensor));
                       }).value());
    }
    return result;
  }

  FlatInstance instance(const Node& node, const std::vector<Expr>& operands, Frame& frame) {
    lowering_.spend(instance_cost);
    FlatInstance made{.dims = sizes(frame, node.attributes.dims), .shape = sizes(frame, node.types[0].shape)};
    for (const Expr& x : operands) made.operands.push_back(value(frame, x));
    return made;
  }

  /// `operands` are the first carries and then the sequences.
  Frames start_loop(const Loop& loop, Frame& outer, const std::vector<FlatValue>& operands, std::int64_t steps,
                    bool knows_index) {
    if (loop.stops() || loop.lengths.defined() || steps < 1) fail("a flat program takes only plain loops");
    Frames frames;
    for (std::int64_t taken = 0; taken < steps; ++taken) {
      lowering_.spend(instance_cost);
      const std::int64_t index = loop.reverse ? steps - 1 - taken : taken;
      Frame& frame = frames.emplace_back(Frame{&outer, &loop});
      if (knows_index) frame.values[loop.scope->index] = {index, true};
      for (std::size_t i = 0; i < loop.sequences.size(); ++i)
        frame.values[loop.sequences[i].parameter] = lowering_.element(operands[loop.carries.size() + i], index);
    }
    for (std::size_t i = 0; i < loop.carries.size(); ++i) frames[0].values[loop.carries[i].parameter] = operands[i];
    for (std::size_t step = 0; step < frames.size(); ++step) hand_on(frames, step);
    return frames;
  }

  /// Gives the next step those of its carries that exist by now. Says whether any was new.
  static bool hand_on(Frames& frames, std::size_t step) {
    bool is_new = false;
    if (step + 1 == frames.size()) return is_new;
    for (const Loop::Carry& carry : frames[step].loop->carries) {
      if (const FlatValue* next = find(frames[step], carry.next))
        is_new = frames[step + 1].values.try_emplace(carry.parameter, *next).second || is_new;
    }
    return is_new;
  }

  /// The last carries and then the stacks.
  std::vector<FlatValue> loop_results(const Loop& loop, Frames& frames) {
    std::vector<FlatValue> results;
    for (const Loop::Carry& carry : loop.carries) results.push_back(value(frames.back(), carry.next));
    for (const Loop::Output& output : loop.outputs) {
      if (output.value.dtype() != float32 && output.value.dtype() != boolean) fail("a flat program stacks only floats");
      std::vector<FlatValue> elements;
      for (Frame& frame : frames) elements.push_back(value(frame, output.value));
      if (loop.reverse) std::ranges::reverse(elements);
      results.push_back(lowering_.stacked(elements));
    }
    return results;
  }

  void lower_loop(const Node& node, const std::vector<Frame*>& frames) {
    const Loop& loop = loop_of(node);
    std::vector<Frames> runs;
    runs.reserve(frames.size());
    for (Frame* frame : frames) {
      std::vector<FlatValue> operands;
      for (const Loop::Carry& carry : loop.carries) operands.push_back(value(*frame, carry.initial));
      for (const Loop::Sequence& sequence : loop.sequences) operands.push_back(value(*frame, sequence.source));
      runs.push_back(start_loop(loop, *frame, operands, sizes(*frame, {loop.steps.value_or(0)})[0], true));
    }
    run(loop.nodes, loop.results(), runs);
    for (std::size_t i = 0; i < frames.size(); ++i) {
      std::vector<FlatValue> results = loop_results(loop, runs[i]);
      results.push_back({std::int64_t{std::ssize(runs[i])}, true});
      for (const Expr& x : node.outputs()) frames[i]->values[x] = results[x.output()];
    }
  }

  /// The multiplications that only sums read. Each sum takes the factors instead.
  std::unordered_set<const Node*> fused_factors(std::span<Node* const> nodes, std::span<const Expr> results) {
    std::unordered_set<const Node*> fused;
    for (const Node* node : nodes) {
      if (node->op == &op::multiply && node->types[0].dtype == float32 && !fixed_.contains(node->output()))
        fused.insert(node);
      if (node->op == &op::sum) continue;
      for (const Expr& x : node->operands) fused.erase(x.node());
    }
    for (const Expr& x : results) fused.erase(x.node());
    return fused;
  }

  void run(std::vector<Node*> nodes, std::span<const Expr> results, std::vector<Frames>& runs) {
    const std::unordered_set<const Node*> fused = fused_factors(nodes, results);
    std::erase_if(nodes, [&](const Node* node) { return fused.contains(node); });
    // For each node and each run, the steps that are done.
    std::vector<std::vector<std::size_t>> done(nodes.size(), std::vector<std::size_t>(runs.size()));
    std::vector<std::size_t> all;
    all.reserve(runs.size());
    for (const Frames& frames : runs) all.push_back(frames.size());
    std::size_t first_open = 0;
    for (std::size_t position = 0; position < nodes.size();) {
      const Node& node = *nodes[position];
      const bool is_fused = node.op == &op::sum && fused.contains(node.operands[0].node());
      const bool has_new_carries =
          lower_ready_steps(node, is_fused ? node.operands[0].node()->operands : node.operands, runs, done[position]);
      while (first_open < nodes.size() && done[first_open] == all) ++first_open;
      position = has_new_carries ? first_open : position + 1;
    }
  }

  /// Says whether that gave a later step one of its carries.
  bool lower_ready_steps(const Node& node, const std::vector<Expr>& operands, std::vector<Frames>& runs,
                         std::vector<std::size_t>& done) {
    const std::vector<std::size_t> before = done;
    std::vector<Frame*> ready;
    for (std::size_t i = 0; i < runs.size(); ++i) {
      lowering_.spend(1);
      for (; done[i] < runs[i].size(); ++done[i]) {
        Frame& frame = runs[i][done[i]];
        const auto exists = [&](const Expr& x) { return find(frame, x) != nullptr; };
        if (!std::ranges::all_of(operands, exists) || !std::ranges::all_of(node.sizes, exists)) break;
        ready.push_back(&frame);
      }
    }
    if (ready.empty()) return false;
    if (node.op == &op::loop) {
      lower_loop(node, ready);
    } else {
      std::vector<FlatInstance> instances;
      instances.reserve(ready.size());
      for (Frame* frame : ready) instances.push_back(instance(node, operands, *frame));
      std::vector<FlatValue> values = lowering_.lower(node, instances);
      for (std::size_t i = 0; i < ready.size(); ++i) ready[i]->values[node.output()] = std::move(values[i]);
    }
    bool has_new_carries = false;
    for (std::size_t i = 0; i < runs.size(); ++i) {
      // A carry may be another's old value, and so reach further steps.
      bool is_new = false;
      for (std::size_t step = before[i]; step < done[i] || is_new; ++step) {
        is_new = hand_on(runs[i], step);
        has_new_carries = has_new_carries || is_new;
      }
    }
    return has_new_carries;
  }

  FlatLowering lowering_;
  FixedValues& fixed_;
  FlatPlan& plan_;
  Frame outside_;
  std::vector<const Node*> folded_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

/// Whether taking the rows of a batch one by one is as fast as taking them together.
bool reuses_weights(const FlatProgram& program) {
  // Weights that stay in the first-level cache cost little to read again.
  constexpr std::int64_t cached_weights = 1 << 13;
  return program.weights.size() <= cached_weights || program.multiply_adds >= full_speed_rows * program.weights_read;
}

/// A result without rows would be written once for each.
bool gives_only_rows(const FlatProgram& program) {
  return std::ranges::all_of(program.outputs, [](const FlatProgram::Output& output) { return output.row_size > 0; });
}

}  // namespace

std::shared_ptr<const FlatPlan> flatten_graph(std::span<const Expr> results, const FlatLimits& limits) {
  auto plan = std::make_shared<FlatPlan>();
  std::unordered_set<Expr> known;
  for (const Expr& x : results) {
    if (!made_by(x, op::input) && !made_by(x, op::constant) && known.insert(x).second) plan->outputs.push_back(x);
  }
  if (plan->outputs.empty()) return nullptr;
  const std::vector<Node*> nodes = nodes_needed(plan->outputs, root_scope(results[0].graph()));
  for (const Node* node : nodes) {
    if (node->op == &op::variable || (node->op == &op::symbol && plan->batch.defined())) return nullptr;
    if (node->op == &op::symbol) plan->batch = node->output();
  }
  const bool has_batch = plan->batch.defined();
  if (has_batch && !keeps_rows_apart(std::vector<const Node*>(nodes.begin(), nodes.end()), plan->batch)) return nullptr;
  try {
    FixedValues fixed;
    if (!has_few_weights(nodes, fixed, limits)) return nullptr;
    plan->program = Flattener(limits.lanes, fixed, *plan).graph(nodes);
  } catch (const Error&) {
    return nullptr;  // Also for a bad index or size, which is for the run to report.
  }
  return !has_batch || (gives_only_rows(plan->program) && reuses_weights(plan->program)) ? plan : nullptr;
}

std::shared_ptr<const FlatPlan> flatten_loop(const Node& loop, const FlatLimits& limits) {
  if (loop_of(loop).branch) return nullptr;
  auto plan = std::make_shared<FlatPlan>();
  std::vector<const Node*> all;
  try {
    FixedValues fixed;
    if (!has_few_weights(loop_of(loop).nodes, fixed, limits)) return nullptr;
    Flattener step(limits.lanes, fixed, *plan);
    plan->program = step.loop(loop, 1);
    all = step.folded();
    all.push_back(&loop);
    // A chunk reads weights less often, but has tables for each of its steps.
    if (4 * std::ssize(plan->program.tables) < plan->program.weights.size()) {
      FlatPlan same_inputs;
      plan->chunk = Flattener(limits.lanes, fixed, same_inputs).loop(loop, flat_chunk_steps);
      plan->chunk_steps = flat_chunk_steps;
    }
  } catch (const Error&) {
    if (all.empty()) return nullptr;  // Otherwise only the chunk was too large.
  }
  if (!plan->batch.defined()) return plan;
  if (!gives_only_rows(plan->program) || !keeps_rows_apart(all, plan->batch)) {
    plan->max_rows = 1;
  } else if (!reuses_weights(plan->chunk_steps > 1 ? plan->chunk : plan->program)) {
    plan->max_rows = full_speed_rows;
  }
  return plan;
}

}  // namespace gyre
