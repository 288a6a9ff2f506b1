// Orvieto et al., "Resurrecting Recurrent Neural Networks for Long Sequences". The weights have the names of the code
// in its appendix.
#include <cmath>
#include <numbers>

#include "layers/zoo/common.hpp"

namespace gyre::zoo {

LRU::LRU(const Options& options)
    : ZooCell(options),
      state_size_(
          options.optional<std::int64_t>("state_size", "The complex states; by default, the size.", between(1, 1 << 16))
              .value_or(size())),
      min_radius_(options.get("min_radius", 0.9, "The eigenvalues start on a ring from this radius.", fraction())),
      max_radius_(options.get("max_radius", 0.999, "The ring's outer radius.", between(0.001, 1))),
      max_phase_(options.get("max_phase", 2 * std::numbers::pi, "Their angles start from 0 up to this.", above(0))) {
  if (min_radius_ >= max_radius_) options.fail("min_radius", "it must be below \"max_radius\"");
  declare({{"h_re", {state_size_}}, {"h_im", {state_size_}}});
}

State LRU::step(const NeuralVariable& x, const State& state) {
  // Each eigenvalue gets an equal area of the ring, and starts in the middle of it.
  const double inner = min_radius_ * min_radius_;
  const double outer = max_radius_ * max_radius_;
  const double margin = (outer - inner) / static_cast<double>(2 * state_size_);
  const auto of_squared_radius = [&](const char* name, double (*f)(double)) {
    return parameter(name, {state_size_}, mapped(ramp(inner + margin, outer - margin), f));
  };
  const Expr radius = exp(-exp(of_squared_radius("nu_log", [](double r2) { return std::log(-std::log(r2) / 2); })));
  const Expr gamma = exp(of_squared_radius("gamma_log", [](double r2) { return std::log(1 - r2) / 2; }));
  const Initializer log_angles = mapped(init::uniform(max_phase_, 0), [](double angle) { return std::log(angle); });
  const Expr theta = exp(parameter("theta_log", {state_size_}, log_angles));
  const Expr lambda_re = radius * cos(theta);
  const Expr lambda_im = radius * sin(theta);

  const auto times = [&](const char* name, const NeuralVariable& a, std::int64_t outputs, double variance) {
    const double deviation = std::sqrt(variance / static_cast<double>(a.dim()));
    return linear(a, Layer::weight(name, {outputs, a.dim()}, init::normal(0, deviation)));
  };
  const NeuralVariable re = lambda_re * state[0] - lambda_im * state[1] + gamma * times("B_re", x, state_size_, 0.5);
  const NeuralVariable im = lambda_re * state[1] + lambda_im * state[0] + gamma * times("B_im", x, state_size_, 0.5);
  const NeuralVariable from_re = times("C_re", re, size(), 1);
  const NeuralVariable y = from_re - times("C_im", im, size(), 1);
  return {y + (x.dim() == size() ? parameter("D", {size()}, init::normal()) * x : times("D", x, size(), 1)), re, im};
}

}  // namespace gyre::zoo
