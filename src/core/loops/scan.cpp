#include "core/loops/taps.hpp"
#include "core/loops/trace.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {

class TracedStep : public LoopStep {
 public:
  TracedStep(const Expr& index, const Expr& active) : LoopStep(index, active) {}

  /// Whether any condition given so far holds. Undefined if there is none.
  const NeuralVariable& stop() const { return stop_; }
};

namespace {

/// Checks the sequences against each other and the options, and gives the options with their steps and lengths.
ScanOptions agree_on_steps(Graph& graph, Leaves& sequences, ScanOptions options, const std::string& label) {
  materialize(graph, sequences, label);
  std::string decided_by = "the option 'steps'";
  if (options.steps && options.steps->is_constant() && options.steps->value() < 0) {
    fail(label, ": steps is ", *options.steps, " but must not be negative");
  }
  for (Leaf& leaf : sequences) {
    const std::string what = message(label, ": ", leaf.path);
    if (is_array(leaf) || leaf.taps)
      fail(what, " must be a tensor; use stack() on an array, and sequence_taps for taps");
    if (leaf.value.rank() == 0) fail(what, " is a scalar; a sequence has its steps as first axis");
    if (!options.steps) {
      options.steps = leaf.value.train().shape(0);
      decided_by = leaf.path;
    }
    leaf.value = with_size(leaf.value, 0, *options.steps, what,
                           message("its length must equal that of ", decided_by, ", so slice or pad it"));
    options.lengths = common_lengths(options.lengths, leaf.value.lengths(), what);
  }
  if (!options.lengths.defined()) return options;
  require_visible(graph, options.lengths, label + ": lengths");
  if (options.lengths.rank() != 1 || !is_integer(options.lengths.dtype())) {
    fail(label, ": lengths must be integers [batch], not ", options.lengths);
  }
  if (!options.steps) fail(label, ": lengths need a sequence or the option 'steps'");
  for (Leaf& leaf : sequences) require_rows(leaf, 1, options.lengths, label);
  return options;
}

NeuralVariable with_initial(const NeuralVariable& stacked, const NeuralVariable& initial, const ScanOptions& options) {
  const NeuralVariable history = stacked.with_lengths({});
  const NeuralVariable first = expand_dims(unpadded(initial), 0);
  const Expr lengths = has_lengths(stacked) ? stacked.lengths() + 1 : Expr();
  if (!options.reverse) return concat({first, history}, 0).with_lengths(lengths);
  if (!options.lengths.defined() || initial.rank() == 0) return concat({history, first}, 0);
  // Each row starts at its own end.
  const Expr step = expand_dims(stacked.graph().iota(int64, stacked.train().shape(0) + 1), 1);
  return select(with_rank(step == options.lengths, stacked.rank()), first, pad(history, 0, 0, 1)).with_lengths(lengths);
}

/// The options must come from `agree_on_steps`.
detail::FlatStep run_scan(Graph& graph, const std::string& label, const detail::FlatBody& body, Leaves initial,
                          const Leaves& sequences, const ScanOptions& options, std::int64_t first_index) {
  materialize(graph, initial, label);
  const CarrySlots slots(std::move(initial), label);
  Leaves start = slots.initial();
  for (Leaf& leaf : start) require_rows(leaf, 0, options.lengths, label);

  const NeuralVariable always(graph.constant(true));
  Trace trace(graph, label, options);
  const Leaves carry = trace.add_carries(start);
  TracedStep step(trace.index(), trace.active());
  detail::FlatStep returned = body(slots.arguments(carry), trace.add_sequences(sequences), step);
  if (options.inclusive && !returned.collects_carry) {
    fail(label,
         ": inclusive adds the initial carry to the collected ones, so it needs a scan whose body returns just its "
         "carry");
  }
  const Leaves next = trace.set_next(slots.advance(carry, returned.carry));
  trace.set_outputs(returned.collects_carry ? slots.latest(next) : std::move(returned.outputs));
  if (step.stop().defined()) {
    trace.set_condition(always, !step.stop());
  } else if (!options.steps) {
    fail(label, " would never end; give it a sequence, the option 'steps', or a condition with LoopStep::until");
  }

  detail::FlatStep results = trace.finish(first_index);
  results.carry = slots.finals(results.carry);
  if (options.inclusive) {
    const Leaves first = slots.latest(start);
    for (std::size_t i = 0; i < first.size(); ++i) {
      results.outputs[i].value = with_initial(results.outputs[i].value, first[i].value, options);
    }
  }
  return results;
}

}  // namespace

void LoopStep::until(const NeuralVariable& condition) {
  require_boolean_scalar(index_.graph(), condition, "the condition of LoopStep::until");
  stop_ = stop_.defined() ? stop_ || condition : condition;
}

ScanOptions detail::from_the_right(ScanOptions options) {
  if (options.reverse)
    fail(loop_label("foldr", options.name), " already runs in reverse; leave the option out, or use foldl");
  options.reverse = true;
  return options;
}

detail::FlatStep detail::flat_scan(const char* kind, const FlatBody& body, Leaves initial, Leaves sequences,
                                   const ScanOptions& options) {
  const std::string label = loop_label(kind, options.name);
  Graph& graph = graph_of(initial, sequences, label);
  const ScanOptions agreed = agree_on_steps(graph, sequences, options, label);
  return run_scan(graph, label, body, std::move(initial), sequences, agreed, 0);
}

Leaves detail::flat_reduce(const char* kind, const FlatBody& body, Leaves sequences, const ScanOptions& options) {
  const std::string label = loop_label(kind, options.name);
  Graph& graph = graph_of(sequences, {}, label);
  ScanOptions rest = agree_on_steps(graph, sequences, options, label);
  const Dim steps = rest.steps.value_or(0);
  const std::string problem = label + ": a sequence is empty, so the fold needs an initial value";
  if (steps == 0) fail(problem);
  const Dim count = steps.is_constant() ? steps - 1 : Dim::of(check_index(graph.value_of(steps) - 1, steps, problem));
  rest.steps = count;
  if (rest.lengths.defined()) rest.lengths = check_index(rest.lengths - 1, steps, problem);

  const std::int64_t begin = options.reverse ? 0 : 1;
  Leaves initial = sequences;
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    const NeuralVariable whole = sequences[i].value.with_lengths({});
    initial[i].path.replace(0, std::string_view("sequences").size(), "carry");
    initial[i].value = on_both(whole, [&](const Expr& x) {
      if (options.reverse && rest.lengths.defined() && x.rank() > 1) return at_steps(x, rest.lengths);
      // Using `count` either way puts its check first.
      const Dim position = options.reverse ? count : minimum(count, 0);
      return squeeze(slice(x, 0, position, position + 1), 0);
    });
    sequences[i].value = slice(whole, 0, begin, count + begin);
  }
  return run_scan(graph, label, body, std::move(initial), sequences, rest, begin).carry;
}

}  // namespace gyre
