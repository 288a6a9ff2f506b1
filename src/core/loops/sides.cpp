// A `NeuralVariable` has two sides: its value in training and its value in testing, which differ after dropout or batch
// norm. A body is traced once, with a placeholder for each side (twins), so the traced loop holds each carry twice.
// This file separates them again:
//
//     traced            (h_train, h_test) = (f(dropout(h_train)), f(h_test))
//     the sides differ  a loop over h_train and a loop over h_test, so that training never computes the test side
//     the sides agree   one loop, whose results stand for both

#include "core/loops/sides.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace gyre {
namespace {

enum Side : std::uint8_t { train_side = 1, test_side = 2 };

/// Which carries, sequences and outputs a loop has.
struct Selection {
  std::vector<bool> carries;
  std::vector<bool> sequences;
  std::vector<bool> outputs;

  Selection(const Loop& loop, bool all)
      : carries(loop.carries.size(), all), sequences(loop.sequences.size(), all), outputs(loop.outputs.size(), all) {}
};

template <class T>
std::vector<T> selected(const std::vector<T>& all, const std::vector<bool>& chosen) {
  std::vector<T> result;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (chosen[i]) result.push_back(all[i]);
  }
  return result;
}

/// Copies the `owned` values of a loop that had only the `chosen` ones to their indices among all.
void scatter_results(const std::vector<Expr>& values, const std::vector<bool>& chosen, const std::vector<bool>& owned,
                     std::vector<Expr>& all) {
  std::size_t next = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (owned[i]) all[i] = values[next];
    if (chosen[i]) ++next;
  }
}

/// Builds the loop with only the `chosen` entries, and puts the `owned` ones among its results into `results`. Gives
/// the steps taken.
Expr build_selection(Graph& graph, Recurrence recurrence, const Selection& chosen, const Selection& owned,
                     const std::string& label, TwinResults& results) {
  Loop& loop = recurrence.loop;
  loop.carries = selected(loop.carries, chosen.carries);
  loop.sequences = selected(loop.sequences, chosen.sequences);
  loop.outputs = selected(loop.outputs, chosen.outputs);
  const RecurrenceResults built = build(graph, recurrence, label);
  scatter_results(built.finals, chosen.carries, owned.carries, results.finals);
  scatter_results(built.stacks, chosen.outputs, owned.outputs, results.stacks);
  return built.steps_taken;
}

/// Each test parameter with its train twin.
ExprPairs twin_parameters(const TwinRecurrence& twins) {
  const Loop& loop = twins.both.loop;
  ExprPairs pairs;
  for (const TwinIndices& at : twins.carries)
    pairs.emplace_back(loop.carries[at.test].parameter, loop.carries[at.train].parameter);
  for (const TwinIndices& at : twins.sequences)
    pairs.emplace_back(loop.sequences[at.test].parameter, loop.sequences[at.train].parameter);
  std::erase_if(pairs, [](const auto& pair) { return pair.first.is(pair.second); });
  return pairs;
}

/// By induction: the twins start equal, and from equal values the body computes equal ones.
bool sides_agree(const TwinRecurrence& twins) {
  const Loop& loop = twins.both.loop;
  if (twins.test_steps != loop.steps || !twins.test_enter.is(loop.enter)) return false;
  ExprPairs results{{twins.test_proceed, loop.proceed}};
  for (const TwinIndices& at : twins.carries) {
    if (!loop.carries[at.test].initial.is(loop.carries[at.train].initial)) return false;
    results.emplace_back(loop.carries[at.test].next, loop.carries[at.train].next);
  }
  for (const TwinIndices& at : twins.sequences) {
    if (!loop.sequences[at.test].source.is(loop.sequences[at.train].source)) return false;
  }
  for (const TwinIndices& at : twins.outputs)
    results.emplace_back(loop.outputs[at.test].value, loop.outputs[at.train].value);
  return same_computation(results, twin_parameters(twins), *loop.scope);
}

void build_shared(Graph& graph, const TwinRecurrence& twins, const std::string& label, TwinResults& results) {
  Recurrence recurrence = twins.both;
  for (const auto& pair : twin_parameters(twins)) recurrence.bindings.push_back(pair);
  Selection chosen(recurrence.loop, true);
  for (const TwinIndices& at : twins.carries) chosen.carries[at.test] = !at.twins();
  for (const TwinIndices& at : twins.sequences) chosen.sequences[at.test] = !at.twins();
  for (const TwinIndices& at : twins.outputs) chosen.outputs[at.test] = !at.twins();
  results.train_taken = results.test_taken = build_selection(graph, recurrence, chosen, chosen, label, results);
  for (const TwinIndices& at : twins.carries) results.finals[at.test] = results.finals[at.train];
  for (const TwinIndices& at : twins.outputs) results.stacks[at.test] = results.stacks[at.train];
}

/// For each node of the body, the sides whose placeholders it depends on, in this step or an earlier one.
std::unordered_map<const Node*, int> dependence(const TwinRecurrence& twins) {
  const Loop& loop = twins.both.loop;
  std::unordered_map<const Node*, int> sides;
  for (const auto& [test, train] : twin_parameters(twins)) {
    sides[test.node()] = test_side;
    sides[train.node()] = train_side;
  }
  const std::vector<Node*> nodes = nodes_needed(loop.results(), loop.scope);
  for (bool changed = true; changed;) {
    changed = false;
    const auto inherit = [&](const Node* node, const Expr& source) {
      const int from = sides[source.node()];
      int& to = sides[node];
      changed = changed || (from & ~to) != 0;
      to |= from;
    };
    for (const Node* node : nodes) {
      for (const Expr& operand : node->operands) inherit(node, operand);
      for (const Expr& size : node->sizes) inherit(node, size);
    }
    for (const Loop::Carry& carry : loop.carries) {
      if (carry.parameter.defined()) inherit(carry.parameter.node(), carry.next);
    }
  }
  return sides;
}

/// The results that come from the test loop. All others come from the train loop.
Selection test_results(const TwinRecurrence& twins) {
  const Loop& loop = twins.both.loop;
  std::unordered_map<const Node*, int> sides = dependence(twins);
  Selection test(loop, false);
  for (std::size_t i = 0; i < loop.carries.size(); ++i)
    test.carries[i] = sides[loop.carries[i].next.node()] == test_side;
  for (std::size_t i = 0; i < loop.outputs.size(); ++i)
    test.outputs[i] = sides[loop.outputs[i].value.node()] == test_side;
  for (const std::size_t i : twins.test_writes) test.carries[i] = sides[loop.carries[i].next.node()] != train_side;
  const auto separate = [](const std::vector<TwinIndices>& pairs, std::vector<bool>& of_test) {
    for (const TwinIndices& at : pairs) {
      if (!at.twins()) continue;
      of_test[at.train] = false;
      of_test[at.test] = true;
    }
  };
  separate(twins.carries, test.carries);
  separate(twins.outputs, test.outputs);
  return test;
}

/// `chosen`, with the carries and sequences that they and the stop condition need.
Selection with_needs(const Loop& loop, Selection chosen) {
  std::vector<Expr> wanted;
  if (loop.stops()) wanted.push_back(loop.proceed);
  for (const Loop::Output& output : selected(loop.outputs, chosen.outputs)) wanted.push_back(output.value);
  for (const Loop::Carry& carry : selected(loop.carries, chosen.carries)) wanted.push_back(carry.next);
  while (!wanted.empty()) {
    const std::vector<Node*> nodes = nodes_needed(wanted, loop.scope);
    const std::unordered_set<const Node*> needed(nodes.begin(), nodes.end());
    wanted.clear();
    for (std::size_t i = 0; i < loop.sequences.size(); ++i) {
      if (needed.contains(loop.sequences[i].parameter.node())) chosen.sequences[i] = true;
    }
    for (std::size_t i = 0; i < loop.carries.size(); ++i) {
      if (chosen.carries[i] || !needed.contains(loop.carries[i].parameter.node())) continue;
      chosen.carries[i] = true;
      wanted.push_back(loop.carries[i].next);
    }
  }
  return chosen;
}

}  // namespace

TwinResults build_sides(Graph& graph, const TwinRecurrence& twins, const std::string& label) {
  const Loop& loop = twins.both.loop;
  TwinResults results{std::vector<Expr>(loop.carries.size()), std::vector<Expr>(loop.outputs.size())};
  if (sides_agree(twins)) {
    build_shared(graph, twins, label, results);
    return results;
  }
  const Selection test = test_results(twins);
  Selection train = test;
  train.carries.flip();
  train.outputs.flip();
  results.train_taken = build_selection(graph, twins.both, with_needs(loop, train), train, label, results);

  Recurrence for_test = twins.both;
  for_test.loop.steps = twins.test_steps;
  for_test.loop.enter = twins.test_enter;
  for_test.loop.proceed = twins.test_proceed;
  results.test_taken = build_selection(graph, for_test, with_needs(for_test.loop, test), test, label, results);
  return results;
}

}  // namespace gyre
