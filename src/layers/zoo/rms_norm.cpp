#include "layers/zoo/common.hpp"

namespace gyre::zoo {

RMSNorm::RMSNorm(const Options& options) : Layer(options), epsilon_(read_epsilon(options, 1e-5)) {}

NeuralVariable RMSNorm::compute(const NeuralVariable& x) {
  return with_unit_rms(x, epsilon_) * parameter("weight", {x.dim()}, init::constant(1));
}

}  // namespace gyre::zoo
