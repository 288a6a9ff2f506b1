#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "core/graph/graph_state.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/neural/layer_values.hpp"

namespace gyre {
namespace {

using Named = LayerValues::Named;

/// The axis of `x` with the size `rows`. A value of constant shape is given one. Empty if there is none.
std::optional<int> find_or_add_rows(NeuralVariable& x, const Dim& rows) {
  Shape shape = x.train().shape();
  if (const auto found = std::ranges::find(shape, rows); found != shape.end())
    return static_cast<int>(found - shape.begin());
  if (!std::ranges::all_of(shape, &Dim::is_constant) || x.rank() == max_rank) return std::nullopt;
  shape.insert(shape.begin(), rows);
  x = broadcast_to(x, shape);
  return 0;
}

NeuralVariable with_axis_first(const NeuralVariable& x, int axis) {
  std::vector<int> order(static_cast<std::size_t>(x.rank()));
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return axis == 0 ? x : transpose(unpadded(x), order);
}

/// The value as an output of `loop`, with its rows first. Undefined if it cannot be one.
NeuralVariable as_loop_output(Named named, const Loop& loop, const Dim& batch) {
  const ReopenedScope body(named.value.graph(), loop.scope);
  const Dim rows = batch * named.rows_per_example;
  const std::optional<int> axis = find_or_add_rows(named.value, rows);
  const bool fits = axis && named.value.rank() < max_rank && !varies_in_shape(named.value.train(), loop.scope) &&
                    !varies_in_shape(named.value.test(), loop.scope) &&
                    (!loop.lengths.defined() || loop.lengths.shape(0) == rows);
  return fits ? with_axis_first(named.value, *axis) : NeuralVariable();
}

/// Replaces the values of a loop's body by their stacks, from a loop that is built for them.
void stack_over_steps(Graph& graph, TwinRecurrence twins, const std::vector<Named*>& values, const Dim& batch) {
  Loop& loop = twins.both.loop;
  twins.both.truncate_gradient.reset();
  twins.both.checkpoint = false;
  twins.outputs.clear();
  loop.outputs.clear();
  for (Named* named : values) {
    named->value = as_loop_output(*named, loop, batch);
    if (!named->value.defined()) continue;
    twins.outputs.push_back({loop.outputs.size(), loop.outputs.size() + 1});
    for (const Expr& side : {named->value.train(), named->value.test()})
      loop.outputs.push_back({side, loop.lengths.defined()});
  }

  const ReopenedScope outside(graph, loop.scope->parent);
  const TwinResults results = build_sides(graph, twins, loop.name);
  Expr lengths = loop.lengths;
  if (lengths.defined() && loop.stops()) lengths = minimum(lengths, cast(results.test_taken, lengths.dtype()));
  auto at = twins.outputs.begin();
  for (Named* named : values) {
    named->scope = loop.scope->parent;
    if (!named->value.defined()) continue;
    named->value = NeuralVariable(results.stacks[at->train], results.stacks[at->test], lengths);
    // A branch takes one step or none, so its values are zero where it is not taken.
    if (loop.branch) named->value = sum(named->value, {0});
    ++at;
  }
}

std::vector<Named> outside_all_loops(Graph& graph, const Dim& batch) {
  const LayerValues& given = LayerValues::of(graph);
  std::vector<Named> all = given.named;
  for (int depth = max_loop_nesting; depth > 0; --depth) {
    // By the id of each loop's index, so that the nodes come in the same order in every run.
    std::map<std::int64_t, std::vector<Named*>> by_loop;
    for (Named& named : all) {
      if (named.scope->depth == depth) by_loop[named.scope->index.node()->id].push_back(&named);
    }
    for (const auto& [id, values] : by_loop) {
      if (const std::optional<TwinRecurrence>& loop = given.loops.at(values[0]->scope))
        stack_over_steps(graph, *loop, values, batch);
    }
    std::erase_if(all, [&](const Named& named) { return named.scope->depth == depth || !named.value.defined(); });
  }
  return all;
}

/// Adds a suffix only where there are several, and a number to each later use of a name.
void make_names_unique(std::vector<Named>& all) {
  std::map<std::string, std::set<std::string>> suffixes;
  for (const Named& named : all) {
    if (!named.is_output) suffixes[named.name].insert(named.suffix);
  }
  std::erase_if(all, [&](const Named& named) { return named.is_output && suffixes.contains(named.name); });
  for (const Named& named : all) suffixes[named.name].insert(named.suffix);

  std::map<std::string, int> uses;
  for (Named& named : all) {
    if (suffixes.at(named.name).size() > 1) named.name += named.suffix;
    uses[named.name] = 0;
  }
  for (Named& named : all) {
    int& use = uses.at(named.name);
    if (++use == 1) continue;
    while (!uses.emplace(message(named.name, '_', use), 1).second) ++use;
    named.name = message(named.name, '_', use);
  }
}

std::optional<NamedValue> for_each_example(const Named& named, const Dim& batch) {
  const std::int64_t parts = named.rows_per_example;
  NeuralVariable x(named.value.test(), named.value.test(), named.value.lengths());
  std::optional<int> axis = find_or_add_rows(x, batch * parts);
  if (!axis || (parts > 1 && x.rank() == max_rank)) return std::nullopt;
  if (*axis > 1) x = with_axis_first(x, std::exchange(*axis, 0));
  NamedValue result{named.name, x.test(), *axis == 1, x.lengths()};
  if (parts == 1) return result;

  Shape shape = result.value.shape();
  shape[static_cast<std::size_t>(*axis)] = parts;
  shape.insert(shape.begin() + *axis, batch);
  result.value = reshape(unpadded(x).test(), shape);
  if (result.lengths.defined()) result.lengths = max(reshape(result.lengths, {batch, parts}), {1});
  return result;
}

}  // namespace

LayerValues& LayerValues::of(const Graph& graph) {
  std::shared_ptr<LayerValues>& values = GraphState::of(graph).layer_values;
  if (!values) values = std::make_shared<LayerValues>();
  return *values;
}

NeuralVariable LayerCall::with_input_lengths(const NeuralVariable& value) const {
  return has_lengths(value) ? value : detail::derived_from(inputs, value.train(), value.test());
}

void name_value(const Layer& layer, const std::string& name, const NeuralVariable& value) {
  const LayerCall call = LayerCall::of(layer);
  const std::string full = call.name.empty() ? name : message(call.name, '.', name);
  const std::string what = "the named value " + in_quotes(full);
  if (name.empty()) fail(what, " needs a name");
  if (!value.defined() || type_of(value.train()).array) fail(what, " must be a tensor");
  Graph& graph = value.graph();
  for (const Expr& side : {value.train(), value.test()}) require_visible(graph, side, what);

  LayerValues& given = LayerValues::of(graph);
  const NeuralVariable numbers = value.dtype() == boolean ? cast(value, int32) : value;
  given.named.push_back({full, call.suffix, current_scope(graph), call.with_input_lengths(numbers)});
  for (const Scope* scope = current_scope(graph); scope->parent != nullptr; scope = scope->parent)
    given.loops.try_emplace(scope);
}

std::vector<NamedValue> named_values(Graph& graph, const Dim& batch) {
  std::vector<Named> all = outside_all_loops(graph, batch);
  make_names_unique(all);
  std::vector<NamedValue> values;
  for (const Named& named : all) {
    if (std::optional<NamedValue> value = for_each_example(named, batch)) values.push_back(std::move(*value));
  }
  return values;
}

}  // namespace gyre
