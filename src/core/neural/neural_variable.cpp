#include "gyre/core/neural_variable.hpp"

#include "core/graph/evaluate.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/loops/twins.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

Dim width_of(const Expr& x) { return x.rank() == 0 ? Dim(1) : x.shape(-1); }

NeuralVariable apply_with_width(const NeuralVariable& x, const TensorFunction& f, const Dim& width) {
  const auto checked = [&](const Expr& tensor) {
    const Expr result = f(tensor);
    if (result.rank() == 0 || result.shape(-1) == width) return result;
    if (width.is_constant() && result.shape(-1).is_constant()) {
      fail("apply: the function gives ", result, ", whose width is not ", width, "; pass the new width, or use lift");
    }
    Shape shape = result.shape();
    shape.back() = width;
    return require_shape(result, shape, "apply: the function's result");
  };
  return lift(checked, x);
}

}  // namespace

NeuralVariable::NeuralVariable(const Expr& train, const Expr& test, const Expr& lengths)
    : train_(train), test_(test), lengths_(lengths) {
  if (!train.defined() || !test.defined())
    fail("a NeuralVariable needs a train and a test tensor, but one is undefined");
  if (train.dtype() != test.dtype() || train.rank() != test.rank()) {
    fail("a NeuralVariable's tensors must have one type and rank, not ", train, " and ", test);
  }
  if (!lengths.defined()) return;
  const bool fits =
      train.rank() >= 2 && is_integer(lengths.dtype()) && lengths.rank() == 1 &&
      (lengths.shape(0) == train.shape(1) || !lengths.shape(0).is_constant() || !train.shape(1).is_constant());
  if (!fits) fail("lengths must be integers [batch] for a sequence [steps, batch, ...], not ", lengths, " for ", train);
}

std::int64_t NeuralVariable::dim() const {
  const Dim width = width_of(train_);
  if (!width.is_constant()) fail("the width of ", train_, " is known only at run time; use shape(-1)");
  return width.value();
}

NeuralVariable NeuralVariable::shape(int axis) const {
  if (train_.shape(axis) == test_.shape(axis)) return NeuralVariable(graph().value_of(train_.shape(axis)));
  return on_both(*this, [&](const Expr& x) { return graph().value_of(x.shape(axis)); });
}

NeuralVariable NeuralVariable::operator[](std::int64_t index) const {
  if (index >= 0 || !has_lengths(*this)) return on_both(unpadded(*this), [&](const Expr& x) { return x[index]; });
  const Expr positions = lengths_ + index;
  return on_both(*this, [&](const Expr& x) {
    return select(with_rank(positions >= 0, x.rank() - 1), at_steps(x, maximum(positions, 0)), 0);
  });
}

NeuralVariable NeuralVariable::operator[](const Expr& index) const { return (*this)[NeuralVariable(index)]; }

NeuralVariable NeuralVariable::operator[](const NeuralVariable& index) const { return gather(*this, index, 0); }

NeuralVariable NeuralVariable::apply(const std::function<Expr(const Expr&)>& f) const {
  return apply_with_width(*this, f, width_of(train_));
}

NeuralVariable NeuralVariable::apply(const std::function<Expr(const Expr&)>& f, std::int64_t width) const {
  return apply_with_width(*this, f, width);
}

void NeuralVariable::set_test_value(const Tensor& sample) const {
  if (!defined() || !made_by(train_, op::input)) fail("set_test_value: only an input of the graph takes a sample");
  if (sample.rank() != rank() || (sample.rank() > 0 && sample.dtype() != dtype())) {
    fail("set_test_value: the input '", train_.node()->attributes.text, "' is ", train_, ", but the sample is ",
         sample);
  }
  GraphState::of(graph()).samples[train_.node()->id] = sample;
}

Tensor NeuralVariable::test_value() const {
  if (!defined()) fail("test_value: the NeuralVariable is undefined");
  if (train_.node()->scope != root_scope(graph())) {
    fail("test_value: a value in a loop's body differs from step to step; ask for one of the loop's results");
  }
  Bindings bindings;
  const GraphState& state = GraphState::of(graph());
  for (const auto& [id, sample] : state.samples)
    bind_input(state.nodes[static_cast<std::size_t>(id)].output(), sample, bindings);
  // Bound, so that looking at a value does not change later draws.
  if (state.random_state.defined()) bindings[state.random_state.stored()] = state.random_state.value();
  try {
    return evaluate({&train_, 1}, std::move(bindings))[0];
  } catch (const Error& error) {
    fail("test_value, which needs set_test_value on each input: ", error.what());
  }
}

NeuralVariable NeuralVariable::combine(const std::vector<NeuralVariable>& /*inputs*/) { return *this; }

}  // namespace gyre
