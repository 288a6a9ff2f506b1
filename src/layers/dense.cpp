#include "gyre/layers/dense.hpp"

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"

namespace gyre {

Dense::Dense(const Options& options)
    : Layer(options),
      size_(options.optional<std::int64_t>("size", "The number of outputs. A last layer gets it from the data.",
                                           between(1, max_units))),
      activation_(read_activation(options, "identity")),
      has_bias_(read_has_bias(options)) {}

Expr Dense::tied_weight(std::int64_t inputs) const {
  const std::vector<Parameter> others = tied_to_->parameters();
  if (others.empty()) fail("dense is tied to ", in_quotes(tied_to_->name()), ", which has made no weight so far");
  const Expr shared = others[0].variable.stored();
  if (shared.rank() != 2 || shared.shape(1) != inputs || (size_ && shared.shape(0) != *size_)) {
    fail("dense needs a weight [", size_ ? message(*size_) : "size", ", ", inputs, "], but is tied to ",
         others[0].variable.name(), " ", shared.shape(), "; give the layer before it that width");
  }
  return shared;
}

NeuralVariable Dense::compute(const NeuralVariable& x) {
  if (!size_ && tied_to_ == nullptr) fail("dense needs a size");
  const Initializer usual = init::fan_in(x.dim());
  NeuralVariable y = linear(x, tied_to_ != nullptr ? tied_weight(x.dim()) : weight("weight", {*size_, x.dim()}, usual));
  if (has_bias_) y = y + bias("bias", {y.dim()}, usual);
  return activate(activation_, y);
}

NeuralVariable Bias::compute(const NeuralVariable& x) { return x + bias("bias", {x.dim()}, init::constant(0)); }

Maxout::Maxout(const Options& options)
    : Layer(options),
      size_(read_size(options, "The number of outputs.")),
      pieces_(options.get("pieces", 2, "The linear pieces of each output.", between(2, 1024))) {}

NeuralVariable Maxout::compute(const NeuralVariable& x) {
  const Initializer usual = init::fan_in(x.dim());
  const NeuralVariable all =
      linear(x, weight("weight", {pieces_ * size_, x.dim()}, usual)) + bias("bias", {pieces_ * size_}, usual);
  const std::vector<NeuralVariable> pieces = split(all, static_cast<int>(pieces_));
  NeuralVariable largest = pieces[0];
  for (std::size_t i = 1; i < pieces.size(); ++i) largest = maximum(largest, pieces[i]);
  return largest;
}

Highway::Highway(const Options& options)
    : Layer(options),
      activation_(read_activation(options, "relu")),
      gate_bias_(options.get("gate_bias", -1.0, "The gate's first bias. Below zero, the input mostly passes.")) {}

NeuralVariable Highway::compute(const NeuralVariable& x) {
  const std::int64_t size = x.dim();
  const Initializer usual = init::fan_in(size);
  const NeuralVariable transformed = activate(
      activation_, linear(x, weight("transform.weight", {size, size}, usual)) + bias("transform.bias", {size}, usual));
  const NeuralVariable gate = sigmoid(linear(x, weight("gate.weight", {size, size}, usual)) +
                                      parameter("gate.bias", {size}, init::constant(gate_bias_)));
  return gate * transformed + (1 - gate) * x;
}

}  // namespace gyre
