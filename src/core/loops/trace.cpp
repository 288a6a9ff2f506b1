// What `scan`, `while_loop`, `cond` and the other front ends share. The way from a user's body to the graph is:
//
//     Trace          calls the body once, on placeholders, and notes its carries, sequences and outputs
//     build_sides    separates the train and the test side, if they differ (sides.cpp)
//     build          cuts the steps up for truncation or checkpoints (recurrence.cpp)
//     make_loop      adds each `Loop` op (loop.cpp)
//
// A leaf is one tensor, or one `NeuralVariable`, of the nested structure that the user passes.

#include "core/loops/trace.hpp"

#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"
#include "core/neural/layer_values.hpp"

namespace gyre {
namespace {

constexpr const char* test_updates_key = "test";

/// Appends a leaf's entry, and for a `NeuralVariable` a second one.
template <class Entry>
TwinIndices append(std::vector<Entry>& entries, const Leaf& leaf, const Entry& train, const Entry& test) {
  const std::size_t first = entries.size();
  entries.push_back(train);
  if (leaf.neural) entries.push_back(test);
  return {first, entries.size() - 1};
}

NeuralVariable placeholder(Graph& graph, const Leaf& leaf, int dropped_axes) {
  const auto make = [&](const Expr& like) {
    Type type = type_of(like);
    type.shape.erase(type.shape.begin(), type.shape.begin() + dropped_axes);
    return make_parameter(graph, type);
  };
  const Expr train = make(leaf.value.train());
  return NeuralVariable(train, leaf.neural ? make(leaf.value.test()) : train);
}

}  // namespace

void require_rows(Leaf& leaf, int axis, const Expr& lengths, const std::string& label) {
  if (!lengths.defined() || is_array(leaf) || leaf.value.rank() <= axis) return;
  leaf.value = with_size(leaf.value, axis, lengths.shape(0), message(label, ": ", leaf.path),
                         "with lengths, each step's values are scalars or have the batch as first axis");
}

Trace::Trace(Graph& graph, std::string label, const ScanOptions& options)
    : graph_(graph),
      label_(std::move(label)),
      return_updates_(options.return_updates),
      scope_(graph, options.name.empty() ? label_ : options.name, options.updates_key) {
  twins_.both = {.loop = {.name = scope_.scope()->name,
                          .scope = scope_.scope(),
                          .steps = options.steps,
                          .reverse = options.reverse,
                          .lengths = options.lengths},
                 .truncate_gradient = options.truncate_gradient,
                 .checkpoint = options.checkpoint};
  twins_.test_steps = options.steps;
  if (options.lengths.defined()) {
    twins_.both.loop.active = make_parameter(graph, {boolean, options.lengths.shape()});
    scope_.set_active(active());
  }
}

bool Trace::is_per_row(const Expr& element) const {
  return active().defined() && element.rank() > 0 && !type_of(element).array;
}

void Trace::add_carry(const Leaf& initial, const NeuralVariable& parameter) {
  const bool per_row = is_per_row(initial.value.train());
  twins_.carries.push_back(append(twins_.both.loop.carries, initial,
                                  {initial.value.train(), parameter.train(), {}, per_row},
                                  {initial.value.test(), parameter.test(), {}, per_row}));
  carries_.push_back(initial);
}

Leaves Trace::add_carries(const Leaves& initial) {
  Leaves seen = initial;
  for (Leaf& leaf : seen) {
    const NeuralVariable parameter = placeholder(graph_, leaf, 0).with_lengths(leaf.value.lengths());
    add_carry(leaf, parameter);
    leaf.value = parameter;
  }
  return seen;
}

Leaves Trace::add_sequences(const Leaves& sequences) {
  Leaves seen = sequences;
  for (Leaf& leaf : seen) {
    const NeuralVariable parameter = placeholder(graph_, leaf, 1);
    const bool per_row = is_per_row(parameter.train());
    twins_.sequences.push_back(append(twins_.both.loop.sequences, leaf,
                                      {leaf.value.train(), parameter.train(), per_row},
                                      {leaf.value.test(), parameter.test(), per_row}));
    leaf.value = parameter;
  }
  return seen;
}

void Trace::set_next(std::size_t carry, const NeuralVariable& next) {
  const TwinIndices& at = twins_.carries[carry];
  twins_.both.loop.carries[at.test].next = next.test();
  twins_.both.loop.carries[at.train].next = next.train();
}

Leaves Trace::set_next(const Leaves& next) {
  Leaves exact;
  for (std::size_t i = 0; i < carries_.size(); ++i) {
    const std::string what = message(label_, ": the body's ", carries_[i].path);
    Leaf leaf = conform(graph_, next[i], carries_[i], what,
                        "a carry keeps its type and shape, so cast or broadcast_to its initial value, or use a List");
    const Expr& lengths = carries_[i].value.lengths();
    if (has_lengths(leaf.value) && !leaf.value.lengths().is(lengths)) {
      fail(what, " has other lengths than its initial value; a carry keeps its lengths, so set them with with_lengths");
    }
    leaf.value = leaf.value.with_lengths(lengths);
    set_next(i, leaf.value);
    exact.push_back(std::move(leaf));
  }
  return exact;
}

void Trace::require_outer_shape(const Leaf& leaf) const {
  std::vector<Expr> atoms;
  for (const Dim& size : leaf.value.train().shape()) collect_atoms(size, atoms);
  for (const Dim& size : leaf.value.test().shape()) collect_atoms(size, atoms);
  if (leaf.array_size) collect_atoms(*leaf.array_size, atoms);
  for (const Expr& atom : atoms) {
    if (atom.node()->scope != scope_.scope()) continue;
    fail(label_, ": the shape of ", leaf.path, ", ", leaf.value.train(),
         ", is computed in the body; pad it to a size that is known outside");
  }
}

void Trace::set_outputs(Leaves outputs) {
  materialize(graph_, outputs, label_);
  for (Leaf& leaf : outputs) {
    if (is_array(leaf)) {
      fail(label_, ": ", leaf.path,
           " is a TensorArray or a List, which cannot be collected at each step; use foldl, or return Emit{carry, "
           "output}");
    }
    leaf.value = unpadded(leaf.value);
    require_rows(leaf, 0, twins_.both.loop.lengths, label_);
    require_outer_shape(leaf);
    const bool per_row = is_per_row(leaf.value.train());
    twins_.outputs.push_back(
        append(twins_.both.loop.outputs, leaf, {leaf.value.train(), per_row}, {leaf.value.test(), per_row}));
  }
  outputs_ = std::move(outputs);
}

void Trace::set_condition(const NeuralVariable& enter, const NeuralVariable& proceed) {
  twins_.both.loop.enter = enter.train();
  twins_.both.loop.proceed = proceed.train();
  twins_.test_enter = enter.test();
  twins_.test_proceed = proceed.test();
}

void Trace::make_branch(const NeuralVariable& taken, const Leaves& results, const Leaves& otherwise,
                        const std::vector<NeuralVariable>& arrays) {
  const NeuralVariable steps = cast(taken, int64);
  twins_.both.loop.branch = true;
  twins_.both.loop.steps = Dim::of(steps.train());
  twins_.test_steps = Dim::of(steps.test());
  for (std::size_t i = 0; i < results.size(); ++i) {
    add_carry(otherwise[i], arrays[i]);
    set_next(i, results[i].value);
  }
}

std::vector<VariableUse> Trace::thread_variables() {
  std::vector<Loop::Carry>& carries = twins_.both.loop.carries;
  std::vector<VariableUse> written;
  for (const VariableUse& use : scope_.variables()) {
    const Expr outside = use.variable.read(use.key);
    if (!use.written()) {
      twins_.both.bindings.emplace_back(use.entry, outside);
      continue;
    }
    if (use.key == test_updates_key) twins_.test_writes.push_back(carries.size());
    carries.push_back({outside, use.entry, use.latest});
    written.push_back(use);
  }
  return written;
}

void Trace::pass_on_writes(const std::vector<VariableUse>& written, const std::vector<Expr>& finals) const {
  Updates returned;
  std::size_t carry = finals.size() - written.size();
  for (const VariableUse& use : written) {
    const Expr& value = finals[carry++];
    if (return_updates_ != nullptr && use.key == scope_.scope()->updates_key) {
      returned.push_back({use.variable, value});
    } else {
      use.variable.assign(value, use.key);
    }
  }
  if (return_updates_ != nullptr) *return_updates_ = merge_updates(*return_updates_, returned);
}

Expr Trace::output_lengths(const TwinResults& results) const {
  const Loop& loop = twins_.both.loop;
  if (!loop.lengths.defined() || !loop.stops()) return loop.lengths;
  if (!results.train_taken.is(results.test_taken)) {
    fail(label_,
         ": the train and the test side may stop at different steps, but their outputs would share their lengths; "
         "collect train() and test() as Exprs");
  }
  return minimum(loop.lengths, cast(results.train_taken, loop.lengths.dtype()));
}

detail::FlatStep Trace::finish(std::int64_t first_index) {
  close();
  twins_.both.first_index = first_index;
  const std::vector<VariableUse> written = thread_variables();
  auto& kept_loops = LayerValues::of(graph_).loops;
  if (const auto kept = kept_loops.find(scope_.scope()); kept != kept_loops.end()) kept->second = twins_;
  const LoopPenalties penalties(graph_, twins_, label_);
  const TwinResults results = build_sides(graph_, twins_, label_);
  penalties.pass_on(results);

  detail::FlatStep flat{carries_, outputs_};
  for (std::size_t i = 0; i < flat.carry.size(); ++i) {
    const TwinIndices& at = twins_.carries[i];
    flat.carry[i].value =
        NeuralVariable(results.finals[at.train], results.finals[at.test], carries_[i].value.lengths());
  }
  Expr lengths;
  for (std::size_t i = 0; i < flat.outputs.size(); ++i) {
    const TwinIndices& at = twins_.outputs[i];
    const bool has_rows = at.twins() && twins_.both.loop.outputs[at.train].per_row;
    if (has_rows && !lengths.defined()) lengths = output_lengths(results);
    flat.outputs[i].value =
        NeuralVariable(results.stacks[at.train], results.stacks[at.test], has_rows ? lengths : Expr());
  }
  pass_on_writes(written, results.finals);
  return flat;
}

Expr active_rows(const Graph& graph) {
  for (const Scope* scope = current_scope(graph); scope != nullptr; scope = scope->parent) {
    if (scope->active.defined()) return scope->active;
  }
  return {};
}

}  // namespace gyre
