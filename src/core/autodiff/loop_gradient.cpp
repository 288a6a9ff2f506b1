// Backpropagation through time. The gradient of a loop is two loops: the forward one again, with outputs for what the
// gradient needs (the residuals), and one that runs the other way. The compiler merges the first with the original.
//
//     for t:           h = tanh(h W + x[t])
//
// becomes
//
//     for t:           before[t] = h;  h = tanh(h W + x[t]);  after[t] = h
//     for t reversed:  dz = dh (1 - after[t]^2);  dx[t] = dz;  dW += before[t]' dz;  dh = dz W'
//
// So the gradient of a carry (h) is a carry, that of a sequence (x) is an output, and that of an invariant (W) is an
// accumulator: one more carry, which starts at zero. `LoopGradient` builds this in three stages: `differentiate_step`,
// `record_forward` and `run_backward`.

#include <algorithm>

#include "core/autodiff/backward.hpp"
#include "core/autodiff/finished_rows.hpp"
#include "core/autodiff/inner_lengths.hpp"
#include "core/autodiff/residuals.hpp"
#include "core/graph/dim_terms.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/rewrite.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

Type step_type(const Expr& sequence) {
  return {sequence.dtype(), Shape(sequence.shape().begin() + 1, sequence.shape().end())};
}

/// Copies the gradient's body, and keeps finished rows out of whatever combines rows.
class MaskingRewriter : public Rewriter {
 public:
  MaskingRewriter(Graph& graph, const FinishedRows& rows, Expr active)
      : Rewriter(graph), rows_(rows), active_(active) {}

 private:
  Expr masked(const Expr& x) const {
    return rows_.axis(x) >= 0 ? keep_active_rows(active_, (*this)(x), rows_.axis(x)) : (*this)(x);
  }

  std::vector<Expr> visit(const Node& node) override {
    if (!rows_.combines_rows(node) || node.op->infer == nullptr) return copy(node);
    std::vector<Expr> operands;
    operands.reserve(node.operands.size());
    for (const Expr& operand : node.operands) operands.push_back(masked(operand));
    return {make_node(target(), *node.op, std::move(operands), attributes_of(node)).output()};
  }

  const FinishedRows& rows_;
  Expr active_;
};

class LoopGradient {
 public:
  LoopGradient(Backward& backward, FinishedRows& rows)
      : backward_(backward),
        loop_(loop_of(backward.node())),
        results_(backward.node()),
        graph_(backward.result().graph()),
        rows_(rows) {}

  void build() {
    differentiate_step();
    if (std::ranges::none_of(flows_,
                             [](const Flow& flow) { return flow.step_gradient.defined() || flow.seed.defined(); })) {
      return;
    }
    const Node& forward = record_forward();
    run_backward(forward);
  }

 private:
  enum class Role : std::uint8_t { carry, sequence, invariant };

  /// A value that the step reads and that a gradient flows back to.
  struct Flow {
    Role role;
    Expr inside;
    Expr outside;
    bool per_row = false;
    /// For a carry: the gradient of its final value, and the parameter for that of its next value.
    Expr final_gradient;
    Expr seed;
    Expr step_gradient;
  };

  /// The gradient of a stacked output, and the parameter that stands for one step of it.
  struct StackSeed {
    Expr gradient;
    Expr seed;
    bool per_row;
  };

  /// A value of the forward body that is stored at each step for the backward loop.
  struct Residual {
    Expr value;
    /// The value itself, or for an array all that was written to it.
    Expr block;
    /// The forward loop's output that holds it, or for a block of varying shape, that holds its offset.
    std::size_t output = 0;
    /// For a block of varying shape: the carry that all are packed into.
    std::optional<std::size_t> store;
  };

  /// The values that depend on what is differentiated by. Carries pass that on to later steps, hence the fixed point.
  std::unordered_set<Expr> varied_values() const {
    std::unordered_set<Expr> varied;
    for (const Expr& invariant : loop_.invariants) {
      if (backward_.wants(invariant)) varied.insert(invariant);
    }
    for (const Loop::Sequence& sequence : loop_.sequences) {
      if (backward_.wants(sequence.source)) varied.insert(sequence.parameter);
    }
    for (bool grew = true; grew;) {
      propagate_variation(loop_.nodes, varied);
      grew = false;
      for (const Loop::Carry& carry : loop_.carries) {
        if (backward_.wants(carry.initial) || varied.contains(carry.next))
          grew |= varied.insert(carry.parameter).second;
      }
    }
    return varied;
  }

  /// The varied values that a result with a gradient depends on.
  std::unordered_set<Expr> useful_values(const std::unordered_set<Expr>& varied) const {
    std::unordered_set<Expr> useful;
    std::vector<Expr> pending;
    const auto reach = [&](const Expr& x) {
      if (varied.contains(x) && useful.insert(x).second) pending.push_back(x);
    };
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      if (backward_.gradient(results_.finals[i]).defined()) reach(loop_.carries[i].parameter);
    }
    for (std::size_t i = 0; i < loop_.outputs.size(); ++i) {
      if (backward_.gradient(results_.stacks[i]).defined()) reach(loop_.outputs[i].value);
    }
    while (!pending.empty()) {
      const Expr x = pending.back();
      pending.pop_back();
      if (x.node()->scope != loop_.scope) continue;
      for (const Expr& operand : x.node()->operands) reach(operand);
      for (const Loop::Carry& carry : loop_.carries) {
        if (carry.parameter.is(x)) reach(carry.next);
      }
    }
    return useful;
  }

  /// Differentiates one step, in the forward body's own scope.
  void differentiate_step() {
    const std::unordered_set<Expr> useful = useful_values(varied_values());
    const ReopenedScope body(graph_, loop_.scope);
    rows_.start_gradient();
    std::vector<Expr> ys;
    const auto seed_for = [&](const Expr& y, bool per_row) {
      ys.push_back(y);
      seeds_.push_back(make_parameter(graph_, type_of(y)));
      if (per_row) rows_.add_seed(seeds_.back());
      return seeds_.back();
    };
    for (std::size_t i = 0; i < loop_.carries.size(); ++i) {
      const Loop::Carry& carry = loop_.carries[i];
      if (!useful.contains(carry.parameter)) continue;
      flows_.push_back({Role::carry, carry.parameter, carry.initial, carry.per_row,
                        backward_.gradient(results_.finals[i]), seed_for(carry.next, carry.per_row)});
    }
    for (std::size_t i = 0; i < loop_.outputs.size(); ++i) {
      const Loop::Output& output = loop_.outputs[i];
      const Expr& gradient = backward_.gradient(results_.stacks[i]);
      if (gradient.defined() && useful.contains(output.value)) {
        stack_seeds_.push_back({gradient, seed_for(output.value, output.per_row), output.per_row});
      }
    }
    for (const Loop::Sequence& sequence : loop_.sequences) {
      if (useful.contains(sequence.parameter)) {
        flows_.push_back({Role::sequence, sequence.parameter, sequence.source, sequence.per_row});
      }
    }
    for (const Expr& invariant : loop_.invariants) {
      if (useful.contains(invariant)) flows_.push_back({Role::invariant, invariant, invariant});
    }

    std::vector<Expr> xs;
    xs.reserve(flows_.size());
    for (const Flow& flow : flows_) xs.push_back(flow.inside);
    const auto adjust_term = [&](const Expr& x, const Expr& term) { return rows_.contribution(x, term); };
    const std::vector<Expr> gradients =
        backpropagate(ys, seeds_, xs, {.scope = loop_.scope, .adjust_term = adjust_term});
    for (std::size_t i = 0; i < flows_.size(); ++i) {
      flows_[i].step_gradient = gradients[i];
      if (gradients[i].defined()) step_gradients_.push_back(gradients[i]);
    }
    rows_.follow_new_nodes();
  }

  /// The forward loop again, with the residuals as more outputs.
  const Node& record_forward() {
    Loop recording = loop_;
    {
      const ReopenedScope body(graph_, loop_.scope);
      for (const Expr& value : choose_residuals(loop_, step_gradients_, seeds_)) {
        Expr block = value;
        if (type_of(value).array) {
          const Expr extent = apply(op::array_extent, {value});
          record(recording, extent, extent);
          block = array_read(value, graph_.value_of(0), Dim::of(extent));
        }
        record(recording, value, block);
      }
    }
    Rewriter rewriter(graph_);
    OpenScope scope(graph_, loop_.name);
    Loop copy = rewriter.start_body(recording, scope);
    rewriter.finish_body(recording, copy);
    scope.close();
    return make_loop(graph_, std::move(copy));
  }

  /// Adds a residual to `recording`. One of fixed shape is stacked, with its rows first. One whose shape varies by step
  /// is appended to a flat array instead, and its offset there is stacked.
  void record(Loop& recording, const Expr& value, const Expr& block) {
    Residual residual{value, block, recording.outputs.size()};
    if (!varies_in_shape(block, loop_.scope)) {
      const RowAxis axis = rows_.axis(value);
      recording.outputs.push_back({axis > 0 ? move_axis(value, axis, 0) : value, axis >= 0});
    } else {
      const Type store_type{block.dtype(), {}, true};
      const Expr store = make_parameter(graph_, store_type);
      const Expr offset = make_parameter(graph_, {int64, {}});
      const Dim count = element_count(block.shape());
      const Expr filled = array_write(store, offset, reshape(block, {count}));
      const Expr advanced = offset + graph_.value_of(count);
      const ReopenedScope outside(graph_, outer_scope_);
      residual.store = recording.carries.size();
      recording.carries.push_back({zeros_of(graph_, store_type), store, filled});
      recording.carries.push_back({graph_.value_of(0), offset, advanced});
      recording.outputs.push_back({offset});
    }
    residuals_.push_back(residual);
  }

  /// Builds the loop that runs the other way, around a copy of the step's gradient, and hands its results to
  /// `backward_`.
  void run_backward(const Node& forward) {
    const LoopResults recorded(forward);
    const Dim steps = loop_.stops() ? Dim::of(recorded.steps_taken) : loop_.steps.value_or(0);
    Loop reverse{.name = loop_.name + " gradient", .steps = steps, .reverse = !loop_.reverse};
    reverse.lengths = loop_.lengths;
    reverse.branch = loop_.branch;
    reverse.recompute = loop_.recompute;
    if (loop_.stops() && loop_.lengths.defined()) reverse.lengths = minimum(loop_.lengths, recorded.steps_taken);

    OpenScope scope(graph_, reverse.name);
    reverse.scope = scope.scope();
    if (loop_.lengths.defined()) reverse.active = make_parameter(graph_, {boolean, loop_.lengths.shape()});
    MaskingRewriter body(graph_, rows_, reverse.active);
    body.bind(loop_.scope->index, scope.index());
    if (reverse.active.defined()) body.bind(rows_.active(), reverse.active);
    const auto read_sequence = [&](Expr source, bool per_row) {
      if (source.shape(0) != steps) {
        const ReopenedScope outside(graph_, outer_scope_);
        source = slice(source, 0, 0, steps);
      }
      reverse.sequences.push_back({source, make_parameter(graph_, step_type(source)), per_row});
      return reverse.sequences.back().parameter;
    };
    const auto add_carry = [&](const Expr& initial, const Type& type, bool per_row) {
      const Expr parameter = make_parameter(graph_, type);
      const ReopenedScope outside(graph_, outer_scope_);
      reverse.carries.push_back({initial.defined() ? initial : zeros_of(graph_, type), parameter, {}, per_row});
      return parameter;
    };
    for (const Loop::Sequence& s : loop_.sequences) body.bind(s.parameter, read_sequence(s.source, s.per_row));
    for (const StackSeed& s : stack_seeds_) body.bind(s.seed, read_sequence(s.gradient, s.per_row));
    for (const Flow& flow : flows_) {
      if (flow.role == Role::carry)
        body.bind(flow.seed, add_carry(flow.final_gradient, type_of(flow.seed), flow.per_row));
    }
    for (const Residual& residual : residuals_) {
      const Expr stored = read_sequence(recorded.stacks[residual.output], rows_.axis(residual.value) >= 0);
      body.bind(residual.value, restore(residual, stored, recorded, body));
    }
    body.run(step_gradients_, loop_.scope);

    // For each flow, the carry or the output that collects its gradient. Carries come first among the flows.
    std::vector<std::pair<const Flow*, std::size_t>> collectors;
    for (const Flow& flow : flows_) {
      const Expr gradient = body(flow.step_gradient);
      if (flow.role == Role::carry) {
        reverse.carries[collectors.size()].next =
            gradient.defined() ? gradient : zeros_of(graph_, type_of(flow.inside));
        collectors.emplace_back(&flow, collectors.size());
      } else if (gradient.defined() && flow.role == Role::sequence) {
        collectors.emplace_back(&flow, reverse.outputs.size());
        reverse.outputs.push_back({gradient, flow.per_row});
      } else if (gradient.defined()) {
        collectors.emplace_back(&flow, reverse.carries.size());
        const Expr accumulator = add_carry({}, type_of(flow.inside), false);
        reverse.carries.back().next = accumulate(accumulator, gradient);
      }
    }
    scope.close();

    const LoopResults collected(make_loop(graph_, std::move(reverse)));
    for (const auto& [flow, position] : collectors) {
      if (flow->role == Role::sequence) {
        backward_.add(flow->outside, pad(collected.stacks[position], 0, 0, flow->outside.shape(0) - steps));
      } else {
        backward_.add(flow->outside, collected.finals[position]);
      }
    }
  }

  /// The inverse of `record`: a residual's value in the backward body, from what was `stored` for this step.
  Expr restore(const Residual& residual, const Expr& stored, const LoopResults& recorded, Rewriter& body) {
    if (!residual.store)
      return rows_.axis(residual.value) > 0 ? move_axis(stored, 0, rows_.axis(residual.value)) : stored;
    std::vector<Expr> sizes;
    for (const Dim& dim : residual.block.shape()) collect_atoms(dim, sizes);
    body.run(sizes, loop_.scope);
    const Shape shape = body(type_of(residual.block)).shape;
    const Expr block = reshape(array_read(recorded.finals[*residual.store], stored, element_count(shape)), shape);
    if (!type_of(residual.value).array) return block;
    return array_write(zeros_of(graph_, body(type_of(residual.value))), graph_.value_of(0), block);
  }

  Backward& backward_;
  const Loop& loop_;
  const LoopResults results_;
  Graph& graph_;
  const Scope* outer_scope_ = current_scope(graph_);

  FinishedRows& rows_;
  std::vector<Flow> flows_;
  std::vector<StackSeed> stack_seeds_;
  std::vector<Expr> seeds_;
  std::vector<Expr> step_gradients_;
  std::vector<Residual> residuals_;
};

/// Differentiates an equal loop in place of this one.
template <class MakeEquivalent>
void differentiate_equivalent(Backward& backward, const MakeEquivalent& make_equivalent) {
  const Node& node = backward.node();
  const Subgraph subgraph{.first_id = std::ssize(node.graph->nodes)};
  const std::vector<Expr> ys = make_equivalent();
  std::vector<Expr> seeds;
  for (const Expr& output : node.outputs()) seeds.push_back(backward.gradient(output));
  std::vector<Expr> xs;
  std::unordered_set<Expr> seen;
  for (const Expr& operand : node.operands) {
    if (backward.wants(operand) && seen.insert(operand).second) xs.push_back(operand);
  }
  const std::vector<Expr> gradients = backpropagate(ys, seeds, xs, subgraph);
  for (std::size_t i = 0; i < xs.size(); ++i) backward.add(xs[i], gradients[i]);
}

}  // namespace

void differentiate_loop(Backward& backward) {
  const Loop& loop = loop_of(backward.node());
  FinishedRows rows(loop);
  if (!rows.have_no_effect()) {
    // The gradient may not skip the finished rows as the loop stands. Lengths for its inner loops may mend that, and
    // else the lengths become masks in the body.
    differentiate_equivalent(backward, [&] {
      const std::optional<std::vector<Expr>> guarded = with_inner_lengths(backward.node());
      return guarded ? *guarded : without_lengths(backward.node());
    });
  } else if (!invariant_work(loop).empty()) {
    // Then an invariant is never stacked, and its own derivative is applied once, to the sum over the steps.
    differentiate_equivalent(backward, [&] {
      Rewriter rewriter(backward.result().graph());
      rewriter.hoist_invariant_work(loop);
      OpenScope scope(rewriter.target(), loop.name);
      Loop copy = rewriter.start_body(loop, scope);
      rewriter.finish_body(loop, copy);
      scope.close();
      return make_loop(rewriter.target(), std::move(copy)).outputs();
    });
  } else {
    LoopGradient(backward, rows).build();
  }
}

}  // namespace gyre
