#include "layers/penalty.hpp"

#include "gyre/core/layer_values.hpp"

namespace gyre {

ActivityPenalty::ActivityPenalty(const Options& options)
    : Layer(options),
      l1_(options.get("l1", 0.0, "The factor on the input's mean absolute value, such as a rate of spikes.",
                      at_least(0))),
      l2_(options.get("l2", 0.0, "The factor on its mean square.", at_least(0))) {}

NeuralVariable ActivityPenalty::compute(const NeuralVariable& x) {
  // A factor that is given as zero is a fair end of a sweep.
  if (l1_ == 0 && l2_ == 0 && !options().given("l1") && !options().given("l2"))
    options().fail({}, R"(a penalty needs a factor, "l1" or "l2")");
  if (l1_ > 0) add_penalty(*this, l1_ * abs(x));
  if (l2_ > 0) add_penalty(*this, l2_ * square(x));
  return x;
}

}  // namespace gyre
