#include <algorithm>

#include "core/graph/op.hpp"
#include "core/loops/trace.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// The array from outside the branch that `array` is a changed version of. Undefined if the branch made it.
Expr origin(Expr array, const Scope* outside) {
  while (array.node()->scope->depth > outside->depth) {
    if (made_by(array, op::array_write)) {
      array = array.node()->operands[0];
    } else if (made_by(array, op::loop)) {
      const std::vector<Expr> finals = LoopResults(*array.node()).finals;
      const auto position = std::ranges::find_if(finals, [&](const Expr& last) { return last.is(array); });
      array = loop_of(*array.node()).carries[static_cast<std::size_t>(position - finals.begin())].initial;
    } else {
      return {};
    }
  }
  return array;
}

NeuralVariable origin(const Leaf& leaf, const Scope* outside) {
  if (!is_array(leaf)) return {};
  const Expr train = origin(leaf.value.train(), outside);
  const Expr test = origin(leaf.value.test(), outside);
  return train.defined() && test.defined() ? NeuralVariable(train, test) : NeuralVariable();
}

/// Moves each leaf's lengths to a leaf of their own at the end, as the branches may give different ones.
Leaves with_lengths_apart(Leaves leaves) {
  const std::size_t count = leaves.size();
  for (std::size_t i = 0; i < count; ++i) {
    if (!has_lengths(leaves[i].value)) continue;
    leaves.push_back(detail::leaf_of(leaves[i].value.lengths(), leaves[i].path + ".lengths"));
    leaves[i].value = leaves[i].value.with_lengths({});
  }
  return leaves;
}

}  // namespace

// There is no op for a branch. Each is a loop of one step or none, whose carries are the results:
//
//     cond(p, a, b)   becomes   r = zeros;  loop(p ? 1 : 0) r = a();  loop(p ? 0 : 1) r = b()
//
// So the branch that is not taken never runs, and gradients need no rule of their own.
Leaves detail::flat_cond(const NeuralVariable& predicate, const std::function<Leaves()>& if_true,
                         const std::function<Leaves()>& if_false, const std::string& name) {
  const std::string label = loop_label("cond", name);
  Graph& graph = predicate.graph();
  require_boolean_scalar(graph, predicate, label + ": the predicate");
  const Scope* outside = current_scope(graph);

  Trace first(graph, label, {.name = name});
  Leaves results = if_true();
  Leaves when_true = with_lengths_apart(results);
  materialize(graph, when_true, label);
  for (const Leaf& leaf : when_true) first.require_outer_shape(leaf);
  first.close();

  Trace second(graph, label, {.name = name});
  Leaves when_false = with_lengths_apart(if_false());
  const std::string remedy = "both branches must give the same structure, types and shapes";
  require_same_structure(when_true, when_false, label + ": the false branch's result", remedy);
  for (std::size_t i = 0; i < when_false.size(); ++i) {
    when_false[i] =
        conform(graph, when_false[i], when_true[i], message(label, ": the false branch's ", when_true[i].path), remedy);
  }
  second.close();

  // An array goes through both loops as a carry, so that a write in either is made in place.
  Leaves start = when_true;
  std::vector<NeuralVariable> arrays;
  for (std::size_t i = 0; i < start.size(); ++i) {
    const NeuralVariable from_true = origin(when_true[i], outside);
    arrays.push_back(from_true.defined() ? from_true : origin(when_false[i], outside));
    const Type& train = type_of(start[i].value.train());
    const Type& test = type_of(start[i].value.test());
    const Expr zeros = zeros_of(graph, train);
    start[i].value =
        arrays[i].defined() ? arrays[i] : NeuralVariable(zeros, test == train ? zeros : zeros_of(graph, test));
  }
  first.make_branch(predicate, when_true, start, arrays);
  const Leaves between = first.finish().carry;
  second.make_branch(!predicate, when_false, between, arrays);
  const Leaves chosen = second.finish().carry;

  std::size_t next_lengths = results.size();
  for (std::size_t i = 0; i < results.size(); ++i) {
    Expr lengths = results[i].value.lengths();
    if (lengths.defined()) {
      if (!lengths.is(when_false[next_lengths].value.train())) {
        if (sides_differ(predicate))
          fail(label, ": ", results[i].path,
               " would have other lengths for training than for testing; give both branches the same");
        lengths = chosen[next_lengths].value.train();
      }
      ++next_lengths;
    }
    results[i].value = chosen[i].value.with_lengths(lengths);
  }
  return results;
}

}  // namespace gyre
