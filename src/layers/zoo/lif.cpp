// Leaky integrate-and-fire neurons, trained with a surrogate gradient (Neftci, Mostafa and Zenke, 2019). The equations
// and weights are those of `Leaky` and `RLeaky` in `snntorch`, behind a dense layer "fc".
#include <algorithm>
#include <numbers>

#include "layers/zoo/common.hpp"

namespace gyre::zoo {

LIF::LIF(const Options& options)
    : ZooCell(options),
      beta_(options.get("beta", 0.9, "The share of the potential that a step keeps.", between(0, 1))),
      threshold_(options.get("threshold", 1.0, "A neuron fires when its potential is above this.")),
      learned_(options.get("learn", std::vector<std::string>(), "Which of those two are trained.",
                           one_of({"beta", "threshold"}))),
      per_unit_(options.get("per_unit", false, "Whether each neuron has its own value of those that are trained.")),
      reset_(options.get("reset", "subtract",
                         "What a spike does to the potential at the next step: the threshold is subtracted, it becomes "
                         "zero, or nothing.",
                         one_of({"subtract", "zero", "none"}))),
      recurrent_(options.get("recurrent", false, "Feeds the spikes to all neurons at the next step.")),
      fast_sigmoid_(options.get("surrogate", "atan", "The smooth function whose slope stands in for a spike's.",
                                one_of({"atan", "fast_sigmoid"})) == "fast_sigmoid"),
      slope_(options
                 .optional<double>("slope", "How sharp that function is; by default 2 for atan, and otherwise 25.",
                                   above(0))
                 .value_or(fast_sigmoid_ ? 25 : 2)),
      rate_penalty_(
          options.get("rate_penalty", 0.0, "Adds this times the mean rate of spikes to the loss.", at_least(0))),
      has_bias_(read_has_bias(options)) {
  if (per_unit_ && learned_.empty()) options.fail("per_unit", R"(nothing is trained; name something in "learn")");
  add_state("potential");
}

/// It is saved with the weights even if it is not trained, as in `snntorch`.
Expr LIF::neuron_constant(const std::string& name, double value) {
  if (std::ranges::count(learned_, name) == 0) return statistic(name, {}, init::constant(value)).stored();
  return parameter(name, per_unit_ ? Sizes{size()} : Sizes(), init::constant(value));
}

NeuralVariable LIF::fire(const NeuralVariable& excess) const {
  const NeuralVariable steepness = fast_sigmoid_ ? 1 / square(1 + slope_ * abs(excess))
                                                 : slope_ / 2 / (1 + square(std::numbers::pi / 2 * slope_ * excess));
  return surrogate(cast(excess > 0, excess.dtype()), stop_gradient(steepness) * excess);
}

State LIF::step(const NeuralVariable& x, const State& state) {
  NeuralVariable current = project("fc", x, size(), has_bias_);
  if (recurrent_) current = current + project("recurrent", state[0], size(), has_bias_);
  const Expr beta = clamp(neuron_constant("beta", beta_), 0, 1);
  const Expr threshold = neuron_constant("threshold", threshold_);

  // No gradient passes through the decision to reset.
  const NeuralVariable fired = state[1] > threshold;
  NeuralVariable potential = beta * state[1] + current;
  if (reset_ == "subtract") potential = select(fired, potential - threshold, potential);
  if (reset_ == "zero") potential = recurrent_ ? select(fired, 0, potential) : select(fired, current, potential);
  const NeuralVariable spikes = fire(potential - threshold);
  name_value(*this, "potential", potential);
  if (rate_penalty_ > 0) add_penalty(*this, rate_penalty_ * spikes);
  return {spikes * neuron_constant("graded_spikes_factor", 1), potential};
}

}  // namespace gyre::zoo
