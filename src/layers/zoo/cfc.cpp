// Hasani et al., "Closed-form Continuous-time Neural Networks". The weights are those of `CfC` in `ncps.torch`.
#include "core/messages/message.hpp"
#include "layers/zoo/common.hpp"

namespace gyre::zoo {

CfC::CfC(const Options& options)
    : ZooCell(options),
      mode_(options.get("mode", "default",
                        "A gate chooses between two heads; the closed-form solution itself; or the gate scales only "
                        "the second head.",
                        one_of({"default", "pure", "no_gate"}))),
      backbone_(options.get("backbone", Sizes{128}, "The widths of the dense layers before the heads; [] for none.",
                            between(1, max_units))),
      activation_(options.get("activation", "lecun_tanh", "The function after each of those layers.",
                              one_of({"lecun_tanh", "tanh", "relu", "gelu", "silu"}))),
      mixed_memory_(options.get("mixed_memory", false, "Runs a step of an LSTM first, for long memories.")),
      timed_(
          options.get("timed", false, "Takes the time since the step before as a second input. Otherwise it is 1.")) {
  if (backbone_.empty() && activation_ != "lecun_tanh")
    options.fail("activation", "there is no backbone for it to act in; leave it out");
  if (mixed_memory_) add_state("c");
  if (timed_) add_argument("elapsed");
}

/// The LSTM of `ncps`, whose candidate comes before the gates.
State CfC::memory_step(const NeuralVariable& x, const State& state) {
  const NeuralVariable from_input = project("lstm.input_map", x, 4 * size(), true);
  const State gates = split(from_input + project("lstm.recurrent_map", state[0], 4 * size()), 4);
  const NeuralVariable c = sigmoid(gates[2] + 1) * state[1] + sigmoid(gates[1]) * tanh(gates[0]);
  return {sigmoid(gates[3]) * tanh(c), c};
}

NeuralVariable CfC::backbone(NeuralVariable x) {
  for (std::size_t i = 0; i < backbone_.size(); ++i) {
    // The activations have the odd numbers.
    x = project(message("rnn_cell.backbone.", 2 * i), x, backbone_[i], true);
    x = activation_ == "lecun_tanh" ? 1.7159 * tanh(0.666 * x) : activate(activation_, x);
  }
  return x;
}

NeuralVariable CfC::over_elapsed_time(const NeuralVariable& rate) const {
  if (!timed_) return rate;
  if (argument(0).dim() != 1)
    fail("the second input is the time since the step before, so its width must be 1, not ", argument(0).dim());
  return rate * argument(0);
}

State CfC::step(const NeuralVariable& x, const State& state) {
  State next = mixed_memory_ ? memory_step(x, state) : state;
  const NeuralVariable features = backbone(concat(x, next[0]));
  const auto head = [&](const std::string& name) { return project("rnn_cell." + name, features, size(), true); };

  const NeuralVariable f = head("ff1");
  if (mode_ == "pure") {
    const Initializer usual = init::xavier();
    const Expr w_tau = squeeze(parameter("rnn_cell.w_tau", {1, size()}, usual), 0);
    const Expr A = squeeze(parameter("rnn_cell.A", {1, size()}, usual), 0);
    next[0] = A - A * exp(-over_elapsed_time(abs(w_tau) + abs(f))) * f;
    return next;
  }
  const NeuralVariable g = tanh(head("ff2"));
  const NeuralVariable rate = head("time_a");
  const NeuralVariable gate = sigmoid(over_elapsed_time(rate) + head("time_b"));
  name_value(*this, "gate", gate);
  next[0] = (mode_ == "no_gate" ? tanh(f) : (1 - gate) * tanh(f)) + gate * g;
  return next;
}

}  // namespace gyre::zoo
