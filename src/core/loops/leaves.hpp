#pragma once

#include <string>
#include <vector>

#include "core/graph/node.hpp"
#include "gyre/core/detail/flat_loops.hpp"

namespace gyre {

using detail::Leaf;
using detail::Leaves;

/// Such as "scan 'rnn'", to start a message with.
std::string loop_label(const char* kind, const std::string& name);

/// The graph of the first leaf that has one, else that of `fallback`.
Graph& graph_of(const Leaves& leaves, const Leaves& fallback, const std::string& label);

/// Turns numbers into constants, and checks that all other leaves may be used in the current scope.
void materialize(Graph& graph, Leaves& leaves, const std::string& label);

void require_same_structure(const Leaves& expected, const Leaves& actual, const std::string& what,
                            const std::string& remedy);

/// `value` with exactly the type `type`. Sizes that are known only at run time are checked then.
Expr conform(const Expr& value, const Type& type, const std::string& what, const std::string& remedy);

/// `leaf` with the kind, types and path of `like`.
Leaf conform(Graph& graph, const Leaf& leaf, const Leaf& like, const std::string& what, const std::string& remedy);

/// `value` with `size` as the size of `axis`.
NeuralVariable with_size(const NeuralVariable& value, int axis, const Dim& size, const std::string& what,
                         const std::string& remedy);

void require_boolean_scalar(Graph& graph, const NeuralVariable& condition, const std::string& what);

inline bool is_array(const Leaf& leaf) { return type_of(leaf.value.train()).array; }

}  // namespace gyre
