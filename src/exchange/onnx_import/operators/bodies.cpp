#include "exchange/onnx_import/operators/bodies.hpp"

#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/messages/suggest.hpp"

namespace gyre::onnx_import {

bool Packing::is_plain() const { return std::ranges::count(varies, true) == 0; }

std::vector<Expr> Packing::pack(const Expr& x, const Expr& array) const {
  Shape expected = type.shape;
  for (std::size_t axis = 0; axis < varies.size(); ++axis) {
    if (varies[axis]) expected[axis] = x.shape(static_cast<int>(axis));
  }
  const Expr checked = require_shape(x, expected, "a result of a loop or a branch");
  if (is_plain()) return {checked};
  Graph& graph = x.graph();
  std::vector<Expr> packed{array_write(array.defined() ? array : zeros_of(graph, {type.dtype, {}, true}),
                                       graph.value_of(0), reshape(checked, {element_count(expected)}))};
  for (std::size_t axis = 0; axis < varies.size(); ++axis) {
    if (varies[axis]) packed.push_back(graph.value_of(expected[axis]));
  }
  return packed;
}

Expr Packing::unpack(KnownValues& known, const std::vector<Expr>& carried, std::size_t& next) const {
  Expr first = carried[next++];
  if (is_plain()) return first;
  Shape shape = type.shape;
  for (std::size_t axis = 0; axis < varies.size(); ++axis) {
    if (varies[axis]) known.note_size(shape[axis] = Dim::of(carried[next++]));
  }
  return reshape(array_read(first, first.graph().value_of(0), element_count(shape)), shape);
}

bool is_computed_in(const Dim& size, const Scope* body) {
  std::vector<Expr> atoms;
  collect_atoms(size, atoms);
  return std::ranges::any_of(atoms, [&](const Expr& atom) { return atom.node()->scope == body; });
}

Expr with_declared_sizes(Call& call, const Value& output, const Declaration& declared, const Scope* body) {
  Expr x = call.translator.tensor_of(output);
  if (!declared.shape || declared.shape->size() != x.shape().size()) return x;
  const std::map<std::string, Dim>& named = call.translator.named_sizes;
  Shape shape = x.shape();
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const Declaration::Axis& axis = (*declared.shape)[i];
    if (!is_computed_in(shape[i], body)) continue;
    if (axis.size) shape[i] = *axis.size;
    if (named.contains(axis.name)) shape[i] = named.at(axis.name);
  }
  return require_shape(x, shape, message("the result ", in_quotes(declared.name)));
}

}  // namespace gyre::onnx_import
