#include "core/loops/loop.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/autodiff/backward.hpp"
#include "core/graph/graph_state.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// The front ends explain users' mistakes; these checks are for graphs from files, and for the passes.
class LoopChecker {
 public:
  LoopChecker(Graph& graph, const Loop& loop) : graph_(graph), loop_(loop), what_(message("loop '", loop.name, "'")) {}

  void check() {
    require(loop_.scope != nullptr && loop_.scope->parent == current_scope(graph_), "its body is from another scope");
    {
      const ReopenedScope body(graph_, loop_.scope);
      for (const Expr& result : loop_.results()) require_visible(graph_, result, what_);
    }
    parameters_.insert(loop_.scope->index);
    check_control();
    for (const Loop::Carry& carry : loop_.carries) {
      require_visible(graph_, carry.initial, what_);
      check_parameter(carry.parameter, type_of(carry.initial));
      if (type_of(carry.next) != type_of(carry.initial)) {
        fail(what_, ": a carry starts as ", carry.initial, ", but the body returns ", carry.next);
      }
      check_rows(carry.initial, carry.per_row);
    }
    for (const Loop::Sequence& sequence : loop_.sequences) {
      require_visible(graph_, sequence.source, what_);
      const Type& type = type_of(sequence.source);
      require(!type.array && !type.shape.empty() && type.shape[0] == loop_.steps, "a sequence has another length");
      check_parameter(sequence.parameter, {type.dtype, Shape(type.shape.begin() + 1, type.shape.end())});
      check_rows(sequence.parameter, sequence.per_row);
    }
    for (const Loop::Output& output : loop_.outputs) check_output(output);
    for (const Node* node : loop_.nodes) {
      require(node->op != &op::parameter || parameters_.contains(node->output()), "its body has an unbound parameter");
    }
  }

 private:
  void require(bool condition, std::string_view problem) const {
    if (!condition) fail(what_, ": ", problem);
  }

  void check_control() {
    require(loop_.enter.defined() == loop_.stops(), "it has half of a stop condition");
    require(loop_.steps.has_value() || loop_.stops(), "it has neither a number of steps nor a stop condition");
    if (loop_.stops()) {
      const Type condition{boolean, {}};
      require(type_of(loop_.enter) == condition && type_of(loop_.proceed) == condition,
              "its condition must be a boolean scalar");
      require(!loop_.reverse, "a loop with a stop condition cannot be reversed");
    }
    if (loop_.lengths.defined()) {
      require(is_integer(loop_.lengths.dtype()) && loop_.lengths.rank() == 1 && !type_of(loop_.lengths).array,
              "its lengths must be a vector of integers");
    }
    if (loop_.active.defined()) {
      require(loop_.lengths.defined(), "it has a mask of active rows but no lengths");
      check_parameter(loop_.active, {boolean, loop_.lengths.shape()});
    }
  }

  void check_parameter(const Expr& parameter, const Type& type) {
    require(parameter.defined() && made_by(parameter, op::parameter) && parameter.node()->scope == loop_.scope &&
                parameters_.insert(parameter).second,
            "a parameter is not one of its body's own");
    if (type_of(parameter) != type) fail(what_, ": a parameter is ", parameter, " but stands for ", to_string(type));
  }

  void check_rows(const Expr& x, bool per_row) const {
    if (!per_row || !loop_.lengths.defined()) return;
    if (type_of(x).array || x.rank() == 0 || x.shape(0) != loop_.lengths.shape(0)) {
      fail(what_, ": the lengths are ", loop_.lengths, ", but the value ", x, " does not have a row for each");
    }
  }

  void check_output(const Loop::Output& output) const {
    require(!type_of(output.value).array, "an array or a list cannot be an output of each step; make it a carry");
    if (varies_in_shape(output.value, loop_.scope)) {
      fail(what_, ": the output ", output.value, " may change its shape from step to step; pad or reduce it");
    }
    check_rows(output.value, output.per_row);
  }

  Graph& graph_;
  const Loop& loop_;
  std::string what_;
  std::unordered_set<Expr> parameters_;
};

}  // namespace

const Op op::loop{.name = "loop", .arity = -1, .differentiate = differentiate_loop, .traits = {.may_fail = true}};

std::vector<Expr> Loop::results() const {
  std::vector<Expr> all;
  all.reserve(carries.size() + outputs.size() + 1);
  for (const Carry& carry : carries) all.push_back(carry.next);
  for (const Output& output : outputs) all.push_back(output.value);
  if (stops()) all.push_back(proceed);
  return all;
}

LoopResults::LoopResults(const Node& node) {
  const std::vector<Expr> all = node.outputs();
  const auto first_stack = all.begin() + std::ssize(loop_of(node).carries);
  finals.assign(all.begin(), first_stack);
  stacks.assign(first_stack, all.end() - 1);
  steps_taken = all.back();
}

bool varies_in_shape(const Expr& x, const Scope* body) {
  std::vector<Expr> atoms;
  for (const Dim& dim : x.shape()) collect_atoms(dim, atoms);
  return std::ranges::any_of(atoms, [&](const Expr& atom) { return atom.node()->scope == body; });
}

std::vector<Expr> outer_values(std::span<Node* const> nodes, std::span<const Expr> results, const Scope* scope) {
  std::vector<Expr> found;
  std::unordered_set<Expr> seen;
  const auto consider = [&](std::span<const Expr> values) {
    for (const Expr& x : values) {
      if (x.node()->scope != scope && seen.insert(x).second) found.push_back(x);
    }
  };
  for (const Node* node : nodes) {
    consider(node->operands);
    consider(node->sizes);
  }
  consider(results);
  return found;
}

Node& make_loop(Graph& graph, Loop loop) {
  const std::vector<Expr> results = loop.results();
  if (!std::ranges::all_of(results, &Expr::defined))
    fail("loop '", loop.name, "': its body returns an undefined value");
  loop.nodes = nodes_needed(results, loop.scope);
  LoopChecker(graph, loop).check();
  std::erase_if(loop.nodes, [](const Node* node) { return node->op == &op::parameter; });
  loop.invariants = outer_values(loop.nodes, results, loop.scope);
  if (!loop.lengths.defined()) {
    for (Loop::Carry& carry : loop.carries) carry.per_row = false;
    for (Loop::Sequence& sequence : loop.sequences) sequence.per_row = false;
    for (Loop::Output& output : loop.outputs) output.per_row = false;
  }

  std::vector<Expr> operands;
  for (const Loop::Carry& carry : loop.carries) operands.push_back(carry.initial);
  for (const Loop::Sequence& sequence : loop.sequences) operands.push_back(sequence.source);
  if (loop.lengths.defined()) operands.push_back(loop.lengths);
  if (loop.stops()) operands.push_back(loop.enter);
  operands.insert(operands.end(), loop.invariants.begin(), loop.invariants.end());

  GraphState& state = GraphState::of(graph);
  Attributes attributes{.dims = loop.steps ? Shape{*loop.steps} : Shape{}};
  attributes.loop = std::make_shared<const Loop>(std::move(loop));
  Node node = state.start_node(op::loop, std::move(operands), std::move(attributes), state.current);
  const Loop& made = loop_of(node);
  for (const Loop::Carry& carry : made.carries) node.types.push_back(type_of(carry.initial));
  for (const Loop::Output& output : made.outputs) {
    Type& type = node.types.emplace_back(type_of(output.value));
    type.shape.insert(type.shape.begin(), made.steps.value_or(0));
  }
  node.types.push_back({int64, {}});
  Node& added = state.add(std::move(node));
  if (made.stops()) {
    const Dim taken = Dim::of(added.outputs().back());
    for (std::size_t i = 0; i < made.outputs.size(); ++i) added.types[made.carries.size() + i].shape[0] = taken;
  }
  return added;
}

}  // namespace gyre
