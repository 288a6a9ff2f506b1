#pragma once

#include "gyre/core/neural_variable.hpp"

// Containers of tensors of one type and shape, for loops to carry. They are values: a change gives a new container,
// yet costs one element when the old one is not used again. Gradients flow through them.
namespace gyre {
namespace detail {
struct ArrayAccess;
}

/// A fixed number of elements, which are zero until written. An index out of range is an error.
template <class Value>
class BasicTensorArray {
 public:
  BasicTensorArray(Graph& graph, const Dim& size, DType dtype, const Shape& element_shape);
  /// The elements of `stacked` along its first axis.
  static BasicTensorArray unstack(const Value& stacked);

  const Dim& size() const { return size_; }
  Value read(const Value& index) const;
  Value read(std::int64_t index) const;
  [[nodiscard]] BasicTensorArray write(const Value& index, const Value& element) const;
  [[nodiscard]] BasicTensorArray write(std::int64_t index, const Value& element) const;
  /// `[size, element...]`
  Value stack() const;

 private:
  friend struct detail::ArrayAccess;
  BasicTensorArray(Value elements, Dim size) : elements_(std::move(elements)), size_(std::move(size)) {}

  Value elements_;
  Dim size_;
};

/// A list that grows and shrinks at its end. It starts empty.
template <class Value>
class BasicList {
 public:
  BasicList(Graph& graph, DType dtype, const Shape& element_shape);

  /// An int64 scalar.
  const Value& size() const { return size_; }
  [[nodiscard]] BasicList push(const Value& element) const;
  /// The list without its last element, and that element. An empty list is an error.
  [[nodiscard]] std::pair<BasicList, Value> pop() const;
  Value read(const Value& index) const;
  /// `[size, element...]`
  Value stack() const;

 private:
  friend struct detail::ArrayAccess;
  BasicList(Value elements, Value size) : elements_(std::move(elements)), size_(std::move(size)) {}

  Value elements_;
  Value size_;
};

using TensorArray = BasicTensorArray<Expr>;
using NeuralTensorArray = BasicTensorArray<NeuralVariable>;
using List = BasicList<Expr>;
using NeuralList = BasicList<NeuralVariable>;

extern template class BasicTensorArray<Expr>;
extern template class BasicTensorArray<NeuralVariable>;
extern template class BasicList<Expr>;
extern template class BasicList<NeuralVariable>;

}  // namespace gyre
