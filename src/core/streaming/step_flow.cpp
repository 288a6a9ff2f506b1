#include "core/streaming/step_flow.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"

namespace gyre {
namespace {

/// Whether the label `inner` is that of the layer `outer`, or of one of its parts.
bool is_within(std::string_view inner, std::string_view outer) {
  return outer.empty() || inner == outer || (inner.starts_with(outer) && inner[outer.size()] == '.');
}

/// `x` before any change of its shape or type, and before any check.
Expr plain(Expr x) {
  while (x.node()->op->traits.view || made_by(x, op::cast)) x = x.node()->operands[0];
  return x;
}

bool divides(const Dim& divisor, const Dim& size) { return divisor != 0 && size / divisor * divisor == size; }

bool reads(const Loop& loop, const Expr& x) {
  const auto is_x = [&](const Expr& other) { return other.is(x); };
  return std::ranges::any_of(loop.results(), is_x) || std::ranges::any_of(loop.nodes, [&](const Node* node) {
           if (node->op == &op::mix_key) return false;
           const bool captures = node->op == &op::loop && std::ranges::any_of(loop_of(*node).invariants, is_x);
           return std::ranges::any_of(node->sizes, is_x) ||
                  std::ranges::count_if(node->operands, is_x) > (captures ? 1 : 0) ||
                  (captures && reads(loop_of(*node), x));
         });
}

}  // namespace

bool uses_position(const Loop& loop) { return reads(loop, loop.scope->index); }

StepFlow::StepFlow(const Signature& signature, const std::vector<Output>& outputs) {
  Graph& graph = outputs.at(0).value.graph();
  for (const Field& field : signature.inputs) {
    if (field.per_step()) steps_.push_back(graph.size(field.steps));
    if (field.ragged) lengths_.insert(field.lengths_name());
  }
  std::vector<Expr> results;
  results.reserve(outputs.size());
  for (const Output& output : outputs) results.push_back(output.value);

  // A loop that was cut up for its gradient is judged in one piece.
  std::unordered_map<Expr, Expr> in_one_piece;
  for (const SplitLoop& split : GraphState::of(graph).split_loops) {
    for (std::size_t i = 0; i < split.results.size(); ++i)
      in_one_piece[split.results[i]] = split.whole->output(static_cast<int>(i));
  }
  std::vector<Node*> nodes = nodes_needed(results, root_scope(graph));
  for (const Node* node : nodes) {
    for (const Expr& output : node->outputs()) {
      if (in_one_piece.contains(output)) results.push_back(in_one_piece.at(output));
    }
  }
  nodes = nodes_needed(results, root_scope(graph));

  // The first walk finds the layers that handle their state by hand, which the second must know from their start.
  for (int walk = 0; walk < (handled_by_hand_.empty() ? 1 : 2); ++walk) {
    flows_.clear();
    restarting_.clear();
    trusted_ = nullptr;
    for (const Node* node : nodes) {
      follow(*node);
      for (const Expr& output : node->outputs()) {
        if (in_one_piece.contains(output)) flows_[output] = at(in_one_piece.at(output));
      }
    }
  }

  for (const Output& output : outputs) {
    Flow flow = at(output.value);
    if (flow.kind == Kind::by_hand) flow.kind = output.per_step ? Kind::per_step : Kind::summary;
    const bool fits = output.per_step
                          ? flow.kind == Kind::per_step && flow.axis == 0 && is_steps(output.value.shape(0)) &&
                                (!output.lengths.defined() || is_lengths(output.lengths))
                          : flow.kind == Kind::constant || flow.kind == Kind::summary;
    if (!fits && obstacle_ == nullptr) obstacle_ = flow.kind == Kind::mixed ? flow.source : output.value.node();
  }
}

StepFlow::Flow StepFlow::at(const Expr& x) const {
  const auto found = flows_.find(x);
  return found == flows_.end() ? Flow() : found->second;
}

StepFlow::Flow StepFlow::seen_from(std::string_view layer, const Expr& x) const {
  Flow flow = at(x);
  if (flow.kind != Kind::by_hand || is_within(layer, flow.source->layer)) return flow;
  if (x.rank() > 0 && is_steps(x.shape(0))) return {Kind::per_step};
  return {std::ranges::any_of(x.shape(), [&](const Dim& size) { return varies(size); }) ? Kind::mixed : Kind::summary,
          x.node()};
}

bool StepFlow::is_steps(const Dim& size) const { return std::ranges::count(steps_, size) > 0; }

bool StepFlow::varies(const Dim& size) const {
  std::vector<Expr> atoms;
  collect_atoms(size, atoms);
  return !std::ranges::all_of(atoms, [&](const Expr& atom) { return is_constant(atom); });
}

bool StepFlow::is_lengths(const Expr& x) const {
  Expr lengths = plain(x);
  // Two inputs' lengths are held equal by adding their difference, which is checked to be zero.
  while (made_by(lengths, op::add) && made_by(lengths.node()->operands[1], op::check_index) &&
         lengths.node()->operands[1].node()->attributes.dims[0] == 1) {
    lengths = plain(lengths.node()->operands[0]);
  }
  return made_by(lengths, op::input) && lengths_.contains(lengths.node()->attributes.text);
}

/// `position < length` holds at every real step, wherever the chunks are cut.
bool StepFlow::is_padding_mask(const Node& node) const {
  if (node.op != &op::less || !is_lengths(node.operands[1])) return false;
  const Expr positions = plain(node.operands[0]);
  return made_by(positions, op::iota) && is_steps(positions.shape(0));
}

/// The result as `per_step`, if the number of steps is in the size of `axis` and of no other. With a negative `axis`,
/// of whichever axis has it.
StepFlow::Flow StepFlow::with_step_axis(const Node& node, int axis, const Dim& outer) const {
  const Shape& shape = node.output().shape();
  const auto has_steps = [&](const Dim& size) { return varies(size); };
  const auto found = std::ranges::find_if(shape, has_steps);
  const auto is_multiple = [&](const Dim& steps) {
    return divides(outer * steps, *found) && !varies(*found / (outer * steps));
  };
  if (std::ranges::count_if(shape, has_steps) != 1 || (axis >= 0 && found - shape.begin() != axis) ||
      std::ranges::none_of(steps_, is_multiple)) {
    return {Kind::mixed, &node};
  }
  return {Kind::per_step, nullptr, static_cast<int>(found - shape.begin()), outer};
}

void StepFlow::follow(const Node& node) {
  if (node.op == &op::custom_gradient) {
    const std::size_t first_value = node.attributes.gradient->input_gradients.size();
    for (const Expr& output : node.outputs()) flows_[output] = at(node.operands[first_value + output.output()]);
    return;
  }
  if (node.op != &op::loop) {
    flows_[node.output()] = node.op->evaluate == nullptr ? of_leaf(node) : of_op(node);
  } else if (const Loop& loop = loop_of(node); loop.steps && is_steps(*loop.steps)) {
    follow_loop_over_steps(node);
  } else {
    follow_other_loop(node);
  }
  trust_own_state(node);
}

StepFlow::Flow StepFlow::of_leaf(const Node& node) const {
  const Expr x = node.output();
  if (node.op == &op::variable && VariableState::of(node.attributes.variable).carried) return {Kind::state, &node};
  if (node.op == &op::input && x.rank() > 0 && is_steps(x.shape(0))) return {Kind::per_step};
  const bool counts_steps = (node.op == &op::symbol && is_steps(Dim::of(x))) || is_lengths(x);
  return counts_steps ? Flow{Kind::mixed, &node} : Flow();
}

StepFlow::Flow StepFlow::of_op(const Node& node) const {
  if (is_padding_mask(node)) return with_step_axis(node, -1, 1);
  Flow mixed{Kind::mixed, &node};
  Flow joined;
  std::vector<RowAxis> axes;
  for (const Expr& operand : node.operands) {
    const Flow flow = seen_from(node.layer, operand);
    // The number of steps belongs to no layer, so the first op that uses it takes the blame.
    if (flow.kind == Kind::mixed)
      return flow.source->op->evaluate == nullptr && flow.source->op != &op::loop ? mixed : flow;
    axes.push_back(flow.kind == Kind::per_step ? flow.axis : rows_shared);
    if (flow.kind == Kind::constant) continue;
    if (joined.kind != Kind::constant && (joined.kind != flow.kind || joined.outer != flow.outer)) return mixed;
    joined = flow;
  }
  if (joined.kind == Kind::by_hand) return mixed;
  if (joined.kind == Kind::per_step && node.op == &op::check_index) return joined;

  const bool has_varying_size =
      std::ranges::any_of(node.attributes.dims, [&](const Dim& size) { return varies(size); });
  if (joined.kind != Kind::per_step) {
    if (!has_varying_size) return joined;
    const bool repeats = node.op == &op::broadcast || node.op == &op::uniform || node.op == &op::array_new;
    return repeats && joined.kind == Kind::constant ? with_step_axis(node, -1, 1) : mixed;
  }
  if (node.op == &op::reshape) return of_reshape(node, joined);
  if (node.op == &op::array_extent) return {};
  // These have no rule for rows, but move whole elements, by positions that are the same for all steps.
  const bool moves_elements =
      type_of(node.operands[0]).array ||
      (node.op == &op::scatter_add && axes[1] == rows_shared && axes[0] != node.attributes.ints[0]);
  if (moves_elements && !has_varying_size) return with_step_axis(node, -1, joined.outer);
  if (node.op->row_axis == nullptr || (has_varying_size && node.op != &op::broadcast && node.op != &op::check_shape))
    return mixed;
  const RowAxis axis = node.op->row_axis(node, axes);
  return axis >= 0 ? with_step_axis(node, axis, joined.outer) : mixed;
}

/// The steps stay apart if as many elements lie outside them as before.
StepFlow::Flow StepFlow::of_reshape(const Node& node, const Flow& operand) const {
  const Shape& from = node.operands[0].shape();
  const Shape& to = node.attributes.dims;
  const Dim outside = element_count({from.begin(), from.begin() + operand.axis}) * operand.outer;
  const Dim passed =
      element_count({to.begin(), std::ranges::find_if(to, [&](const Dim& size) { return varies(size); })});
  return divides(passed, outside) ? with_step_axis(node, -1, outside / passed) : Flow{Kind::mixed, &node};
}

void StepFlow::follow_loop_over_steps(const Node& node) {
  const Loop& loop = loop_of(node);
  const Dim batch = node.output().graph().size("batch");
  const Node* obstacle = nullptr;
  const auto require = [&](bool condition, const Flow& flow = {}) {
    if (condition || obstacle != nullptr) return;
    obstacle = flow.kind == Kind::mixed && !flow.source->layer.empty() ? flow.source : &node;
  };
  const bool counts = uses_position(loop);
  bool restarts = counts;
  for (const Loop::Sequence& sequence : loop.sequences) {
    const Flow flow = seen_from(node.layer, sequence.source);
    require(flow.kind == Kind::per_step && flow.axis == 0, flow);
  }
  for (const Expr& invariant : loop.invariants) require(is_constant(invariant), at(invariant));
  for (const Loop::Carry& carry : loop.carries) {
    const Flow flow = at(carry.initial);
    const bool can_be_kept = !type_of(carry.initial).array &&
                             std::ranges::all_of(carry.initial.shape(),
                                                 [&](const Dim& size) { return size.is_constant() || size == batch; });
    require(flow.kind == Kind::state || (flow.kind == Kind::constant && can_be_kept), flow);
    restarts = restarts || flow.kind == Kind::constant;
  }
  const bool runs_forward = !loop.stops() && (!loop.reverse || (loop.carries.empty() && !counts));
  // A layer that handles its state by hand may mean its loop to start anew, as for the sums within a chunk.
  const bool by_hand =
      std::ranges::any_of(handled_by_hand_, [&](const Node* state) { return is_within(node.layer, state->layer); });
  require(runs_forward && (!loop.lengths.defined() || is_lengths(loop.lengths)) && !(restarts && by_hand));
  if (restarts && runs_forward && !by_hand) restarting_.push_back(&node);

  const LoopResults results(node);
  const Flow mixed{Kind::mixed, obstacle != nullptr ? obstacle : &node};
  for (const Expr& last : results.finals) flows_[last] = obstacle != nullptr ? mixed : Flow{Kind::summary, &node};
  for (const Expr& stack : results.stacks) flows_[stack] = obstacle != nullptr ? mixed : Flow{Kind::per_step};
  flows_[results.steps_taken] = mixed;
}

/// Such as a solver's iterations, on all steps at once.
void StepFlow::follow_other_loop(const Node& node) {
  const Loop& loop = loop_of(node);
  const Flow mixed{Kind::mixed, &node};
  const auto constant = [&](const Expr& x) { return !x.defined() || is_constant(x); };
  if (std::ranges::all_of(node.operands, constant) && std::ranges::all_of(node.sizes, constant)) return;

  // A carry only ever goes from constant to another kind, and then to mixed, so this ends.
  const auto widen = [&](const Expr& parameter, const Flow& flow) {
    const Flow old = at(parameter);
    if (flow.kind == Kind::constant || old.kind == Kind::mixed ||
        (old.kind == flow.kind && old.axis == flow.axis && old.outer == flow.outer)) {
      return false;
    }
    flows_[parameter] = old.kind == Kind::constant || flow.kind == Kind::mixed ? flow : mixed;
    return true;
  };
  for (const Loop::Carry& carry : loop.carries) widen(carry.parameter, seen_from(node.layer, carry.initial));
  for (const Loop::Sequence& sequence : loop.sequences) {
    Flow element = seen_from(node.layer, sequence.source);
    if (element.kind == Kind::per_step && --element.axis < 0) element = mixed;
    flows_[sequence.parameter] = element;
  }
  // The rows of its lengths may be the steps, as when each word of a sentence is read letter by letter.
  const Flow rows = loop.lengths.defined() ? seen_from(node.layer, loop.lengths) : Flow();
  if (loop.active.defined()) flows_[loop.active] = rows;
  for (bool changed = true; changed;) {
    // Dividing sizes may add nodes, which must see the body's values.
    const ReopenedScope body(node.output().graph(), loop.scope);
    for (const Node* inner : loop.nodes) follow(*inner);
    changed = false;
    for (const Loop::Carry& carry : loop.carries) changed = widen(carry.parameter, at(carry.next)) || changed;
  }

  const LoopResults results(node);
  for (std::size_t i = 0; i < loop.carries.size(); ++i) flows_[results.finals[i]] = at(loop.carries[i].parameter);
  for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
    Flow& stack = flows_[results.stacks[i]] = at(loop.outputs[i].value);
    if (stack.kind == Kind::per_step) ++stack.axis;
  }
  if (!std::ranges::all_of(node.sizes, constant) || (rows.kind != Kind::constant && rows.kind != Kind::per_step) ||
      !constant(loop.enter) || !constant(loop.proceed)) {
    for (const Expr& output : node.outputs()) flows_[output] = mixed;
  }
}

/// Turns `mixed` results into `by_hand` where a layer's own state explains them.
void StepFlow::trust_own_state(const Node& node) {
  if (at(node.output()).kind != Kind::mixed) return;
  const auto encloses = [&](const Node* state) { return is_within(node.layer, state->layer); };
  const Node* owner = nullptr;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    const Flow flow = seen_from(node.layer, node.operands[i]);
    const bool starts_loop = node.op == &op::loop && i < loop_of(node).carries.size();
    if (flow.kind != Kind::by_hand && (flow.kind != Kind::state || starts_loop)) continue;
    owner = flow.source;
    const bool is_history = flow.kind == Kind::by_hand || node.op == &op::concat;
    if (!is_history && std::ranges::count(handled_by_hand_, owner) == 0) handled_by_hand_.push_back(owner);
  }
  const auto handled = std::ranges::find_if(handled_by_hand_, encloses);
  if (handled != handled_by_hand_.end()) owner = *handled;
  if (owner == nullptr) return;

  // A layer cannot make up for what an earlier one did.
  for (const Expr& operand : node.operands) {
    const Flow flow = seen_from(node.layer, operand);
    if ((flow.kind == Kind::mixed || flow.kind == Kind::summary) && !is_lengths(operand) &&
        !flow.source->layer.empty() && !is_within(flow.source->layer, owner->layer)) {
      flows_[node.output()] = {Kind::mixed, flow.kind == Kind::mixed ? flow.source : &node};
      return;
    }
  }
  if (trusted_ == nullptr) trusted_ = &node;
  for (const Expr& output : node.outputs()) {
    // What is cut from the steps and their history is an ordinary sequence again.
    const bool is_cut = handled == handled_by_hand_.end() && output.rank() > 0 && is_steps(output.shape(0));
    flows_[output] = is_cut ? Flow{Kind::per_step} : Flow{Kind::by_hand, owner};
  }
}

}  // namespace gyre
