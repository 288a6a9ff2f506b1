#include "core/loops/leaves.hpp"

#include "core/graph/scope.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

bool may_agree(const Type& a, const Type& b) {
  if (a.dtype != b.dtype || a.array || b.array || a.shape.size() != b.shape.size()) return false;
  for (std::size_t axis = 0; axis < a.shape.size(); ++axis) {
    const Dim difference = a.shape[axis] - b.shape[axis];
    if (difference.is_constant() && difference.value() != 0) return false;
  }
  return true;
}

std::vector<std::string> paths(const Leaves& leaves) {
  std::vector<std::string> result;
  for (const Leaf& leaf : leaves) result.push_back(leaf.path);
  return result;
}

void settle_leaf(Graph& graph, Leaf& leaf, const std::string& what) {
  if (leaf.number) {
    leaf.value = NeuralVariable(graph.constant(*leaf.number));
    leaf.number.reset();
  }
  require_visible(graph, leaf.value.train(), what);
  require_visible(graph, leaf.value.test(), what);
}

}  // namespace

Leaf detail::leaf_of(const Expr& value, const std::string& path) {
  return {.path = path, .value = value.defined() ? NeuralVariable(value) : NeuralVariable()};
}

Leaf detail::leaf_of(const NeuralVariable& value, const std::string& path) {
  return {.path = path, .value = value, .neural = true};
}

std::string loop_label(const char* kind, const std::string& name) {
  return name.empty() ? kind : message(kind, " '", name, "'");
}

Graph& graph_of(const Leaves& leaves, const Leaves& fallback, const std::string& label) {
  for (const Leaves* group : {&leaves, &fallback}) {
    for (const Leaf& leaf : *group) {
      if (leaf.value.defined()) return leaf.value.graph();
      if (!leaf.number) fail(label, ": ", leaf.path, " is undefined; give it a value");
    }
  }
  fail(label, ": nothing that it was given belongs to a graph; make an initial value with Graph::constant");
}

void materialize(Graph& graph, Leaves& leaves, const std::string& label) {
  for (Leaf& leaf : leaves) settle_leaf(graph, leaf, message(label, ": ", leaf.path));
}

void require_same_structure(const Leaves& expected, const Leaves& actual, const std::string& what,
                            const std::string& remedy) {
  detail::require_same_paths(paths(expected), paths(actual), what, remedy);
}

Expr conform(const Expr& value, const Type& type, const std::string& what, const std::string& remedy) {
  if (type_of(value) == type) return value;
  if (!may_agree(type_of(value), type)) {
    fail(what, " is ", to_string(type_of(value)), " but must be ", to_string(type), "; ", remedy);
  }
  return require_shape(value, type.shape, message(what, " (", remedy, ")"));
}

Leaf conform(Graph& graph, const Leaf& leaf, const Leaf& like, const std::string& what, const std::string& remedy) {
  Leaf given = leaf;
  if (given.number && (is_floating(like.value.dtype()) || !is_floating(given.number->dtype()))) {
    given.number = given.number->cast(like.value.dtype());
  }
  settle_leaf(graph, given, what);
  if (given.neural && !like.neural) {
    fail(what,
         " is a NeuralVariable in the place of an Expr; make both NeuralVariables, or take its train() or test()");
  }
  if (given.array_size && like.array_size && !(*given.array_size == *like.array_size)) {
    fail(what, " is a TensorArray of ", *given.array_size, " elements but must have ", *like.array_size,
         "; use a List for one that grows");
  }
  const Type& train_type = type_of(like.value.train());
  const Type& test_type = type_of(like.value.test());
  const Expr train = conform(given.value.train(), train_type, what, remedy);
  const bool differs = sides_differ(given.value) || !(test_type == train_type);
  Leaf result = like;
  result.value = NeuralVariable(train, differs ? conform(given.value.test(), test_type, what, remedy) : train,
                                given.value.lengths());
  return result;
}

NeuralVariable with_size(const NeuralVariable& value, int axis, const Dim& size, const std::string& what,
                         const std::string& remedy) {
  return on_both(value,
                 [&](const Expr& tensor) {
                   Type type = type_of(tensor);
                   type.shape[static_cast<std::size_t>(axis)] = size;
                   return conform(tensor, type, what, remedy);
                 })
      .with_lengths(value.lengths());
}

void require_boolean_scalar(Graph& graph, const NeuralVariable& condition, const std::string& what) {
  require_visible(graph, condition.train(), what);
  require_visible(graph, condition.test(), what);
  if (condition.dtype() != boolean || condition.rank() != 0) {
    fail(what, " must be a boolean scalar, not ", condition.train(), "; reduce and compare, as in max(x) > 0");
  }
}

}  // namespace gyre
