#include "gyre/core/arrays.hpp"

#include "core/graph/op.hpp"
#include "core/loops/leaves.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

using Tensors = std::vector<Expr>;

/// `f` of the operands, on each side if they have two.
template <class Value>
Value compute(const std::vector<Value>& operands, const std::function<Expr(const Tensors&)>& f) {
  if constexpr (std::is_same_v<Value, Expr>) {
    return f(operands);
  } else {
    std::vector<NeuralVariable> cleared;
    cleared.reserve(operands.size());
    for (const NeuralVariable& operand : operands) cleared.push_back(unpadded(operand));
    return on_all(cleared, f);
  }
}

Expr checked(const Expr& index, const Dim& size, const char* what) {
  if (index.rank() != 0 || !is_integer(index.dtype())) fail(what, ": the index must be an integer scalar, not ", index);
  return check_index(index, size, what);
}

template <class Value>
Value constant_index(Graph& graph, std::int64_t index, const Dim& size, const char* what) {
  if (index < 0 || (size.is_constant() && index >= size.value())) {
    fail(what, ": index ", index, " is out of range; it must be from 0 to below ", size);
  }
  return Value(graph.constant(index));
}

Expr read_one(const Expr& array, const Expr& index) { return squeeze(array_read(array, index, 1), 0); }

Expr read_all(const Expr& array, const Dim& size) { return array_read(array, array.graph().zeros(int64, {}), size); }

Expr write_one(const Expr& array, const Expr& index, const Expr& element, const char* what) {
  const Expr value = conform(element, {array.dtype(), array.shape()}, message(what, ": the element"),
                             "all elements have one type and shape, so use cast or broadcast_to");
  return array_write(array, index, expand_dims(value, 0));
}

}  // namespace

template <class Value>
BasicTensorArray<Value>::BasicTensorArray(Graph& graph, const Dim& size, DType dtype, const Shape& element_shape)
    : elements_(zeros_of(graph, {dtype, element_shape, true})), size_(size) {
  if (size.is_constant() && size.value() < 0) fail("a TensorArray cannot have ", size, " elements");
}

template <class Value>
BasicTensorArray<Value> BasicTensorArray<Value>::unstack(const Value& stacked) {
  const Expr whole = NeuralVariable(stacked).train();
  if (whole.rank() == 0) fail("TensorArray::unstack needs a first axis, but was given ", whole);
  const auto elements = compute<Value>({stacked}, [](const Tensors& x) {
    const Type type{x[0].dtype(), {x[0].shape().begin() + 1, x[0].shape().end()}, true};
    return array_write(zeros_of(x[0].graph(), type), x[0].graph().zeros(int64, {}), x[0]);
  });
  return {elements, whole.shape(0)};
}

template <class Value>
Value BasicTensorArray<Value>::read(const Value& index) const {
  return compute<Value>({elements_, index},
                        [&](const Tensors& x) { return read_one(x[0], checked(x[1], size_, "TensorArray::read")); });
}

template <class Value>
Value BasicTensorArray<Value>::read(std::int64_t index) const {
  return read(constant_index<Value>(elements_.graph(), index, size_, "TensorArray::read"));
}

template <class Value>
BasicTensorArray<Value> BasicTensorArray<Value>::write(const Value& index, const Value& element) const {
  const auto elements = compute<Value>({elements_, index, element}, [&](const Tensors& x) {
    return write_one(x[0], checked(x[1], size_, "TensorArray::write"), x[2], "TensorArray::write");
  });
  return {elements, size_};
}

template <class Value>
BasicTensorArray<Value> BasicTensorArray<Value>::write(std::int64_t index, const Value& element) const {
  return write(constant_index<Value>(elements_.graph(), index, size_, "TensorArray::write"), element);
}

template <class Value>
Value BasicTensorArray<Value>::stack() const {
  return compute<Value>({elements_}, [&](const Tensors& x) { return read_all(x[0], size_); });
}

template <class Value>
BasicList<Value>::BasicList(Graph& graph, DType dtype, const Shape& element_shape)
    : elements_(zeros_of(graph, {dtype, element_shape, true})), size_(graph.zeros(int64, {})) {}

template <class Value>
BasicList<Value> BasicList<Value>::push(const Value& element) const {
  const auto elements = compute<Value>({elements_, size_, element},
                                       [](const Tensors& x) { return write_one(x[0], x[1], x[2], "List::push"); });
  return {elements, size_ + 1};
}

template <class Value>
std::pair<BasicList<Value>, Value> BasicList<Value>::pop() const {
  const auto last = compute<Value>({size_}, [](const Tensors& x) {
    return check_index(x[0] - 1, Dim::of(x[0]), "List::pop: the list is empty, so test size() first");
  });
  return {{elements_, last}, compute<Value>({elements_, last}, [](const Tensors& x) { return read_one(x[0], x[1]); })};
}

template <class Value>
Value BasicList<Value>::read(const Value& index) const {
  return compute<Value>({elements_, size_, index},
                        [](const Tensors& x) { return read_one(x[0], checked(x[2], Dim::of(x[1]), "List::read")); });
}

template <class Value>
Value BasicList<Value>::stack() const {
  return compute<Value>({elements_, size_}, [](const Tensors& x) { return read_all(x[0], Dim::of(x[1])); });
}

template class BasicTensorArray<Expr>;
template class BasicTensorArray<NeuralVariable>;
template class BasicList<Expr>;
template class BasicList<NeuralVariable>;

}  // namespace gyre
