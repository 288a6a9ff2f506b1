#pragma once

#include "core/graph/dim_terms.hpp"
#include "layers/common.hpp"

// The shapes of a recurrent layer's inputs and states.
namespace gyre {

/// Whether an input of the layer is a sequence, and not one value for all steps.
inline bool has_steps(const NeuralVariable& x) { return x.rank() > 2 && is_sequence(x); }

inline Shape for_each_row(const Dim& rows, const Sizes& shape) {
  Shape whole{rows};
  whole.insert(whole.end(), shape.begin(), shape.end());
  return whole;
}

inline std::int64_t units_of(const Sizes& shape) { return element_count(Shape(shape.begin(), shape.end())).value(); }

/// Adds no node if `x` has that shape already.
inline NeuralVariable in_shape(const NeuralVariable& x, const Shape& shape) {
  return x.train().shape() == shape ? x : reshape(x, shape);
}

}  // namespace gyre
