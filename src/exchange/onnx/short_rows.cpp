#include "exchange/onnx/short_rows.hpp"

#include "core/graph/rows.hpp"

namespace gyre {
namespace {

/// Follows the steps through a graph as `RowAxes` follows rows. A value is shared if padding cannot reach it.
class StepAxes {
 public:
  explicit StepAxes(const SavedModel& model) : steps_(model.graph->size("steps")), batch_(model.graph->size("batch")) {}

  RowAxis operator()(const Expr& x) const { return size_in(x) == steps_ ? rows_mixed : axes_(x); }

  /// Says whether `node` is a loop over the steps that padding no longer reaches once it has lengths.
  bool follow(Node* node) {
    if (node->op == &op::loop && takes_lengths(loop_of(*node))) {
      for (const Expr& stack : LoopResults(*node).stacks) axes_.set(stack, 0);
      axes_.set(LoopResults(*node).steps_taken, rows_mixed);
      return true;
    }
    if (node->op == &op::input) {
      if (node->output().shape(0) == steps_) axes_.set(node->output(), 0);
    } else if (node->op == &op::check_index) {
      axes_.set(node->output(), (*this)(node->operands[0]));
    } else if (counts_steps(*node)) {
      for (const Expr& output : node->outputs()) axes_.set(output, rows_mixed);
    } else {
      axes_.propagate({&node, 1});
    }
    return false;
  }

 private:
  static Dim size_in(const Expr& x) { return made_by(x, op::symbol) ? Dim::of(x) : Dim(); }

  bool is_shared(const Expr& x) const { return (*this)(x) == rows_shared; }

  /// Whether it uses the number of steps other than as the size of an operand's axis.
  bool counts_steps(const Node& node) const {
    const auto is_count = [&](const Expr& x) { return size_in(x) == steps_; };
    return std::ranges::any_of(node.operands, is_count) ||
           (std::ranges::any_of(node.sizes, is_count) &&
            std::ranges::all_of(node.operands, [&](const Expr& x) { return is_shared(x); }));
  }

  bool takes_lengths(const Loop& loop) const {
    const auto has_rows = [&](const Expr& x) { return !type_of(x).array && x.rank() > 0 && x.shape(0) == batch_; };
    return loop.steps == steps_ && !loop.stops() && !loop.lengths.defined() &&
           std::ranges::all_of(loop.invariants, [&](const Expr& x) { return is_shared(x); }) &&
           std::ranges::all_of(loop.outputs, has_rows, &Loop::Output::value) &&
           std::ranges::all_of(loop.carries,
                               [&](const Loop::Carry& c) { return has_rows(c.initial) && is_shared(c.initial); }) &&
           std::ranges::all_of(loop.sequences,
                               [&](const Loop::Sequence& s) { return has_rows(s.parameter) && axes_(s.source) == 0; });
  }

  Dim steps_;
  Dim batch_;
  RowAxes axes_;
};

}  // namespace

bool ShortRowCopier::end_loops_at(const Expr& lengths, bool stream) {
  std::vector<Expr> results;
  for (const SavedModel::Output& output : model_.outputs) results.push_back(output.value);
  for (const Update& state : stream ? model_.state : Updates()) results.push_back(state.value);

  StepAxes axes(model_);
  std::unordered_set<const Node*> loops;
  for (Node* node : nodes_needed(results, root_scope(*model_.graph))) {
    if (axes.follow(node)) loops.insert(node);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const bool per_step = i < model_.outputs.size() && model_.outputs[i].per_step;
    if (axes(results[i]) != (per_step ? 0 : rows_shared)) return false;
    if (per_step && model_.outputs[i].lengths.defined()) return false;
  }
  loops_ = std::move(loops);
  lengths_ = lengths;
  return true;
}

std::vector<Expr> ShortRowCopier::visit(const Node& node) {
  if (!loops_.contains(&node)) return copy(node);
  const Loop& loop = loop_of(node);
  OpenScope scope(target(), loop.name);
  Loop ragged = start_body(loop, scope);
  finish_body(loop, ragged);
  scope.close();
  ragged.lengths = lengths_;
  for (Loop::Carry& carry : ragged.carries) carry.per_row = true;
  for (Loop::Sequence& sequence : ragged.sequences) sequence.per_row = true;
  for (Loop::Output& output : ragged.outputs) output.per_row = true;
  return make_loop(target(), std::move(ragged)).outputs();
}

}  // namespace gyre
