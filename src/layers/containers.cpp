#include "gyre/layers/containers.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "layers/common.hpp"

namespace gyre {

bool Chain::causal() const { return !spreads_summary_ && std::ranges::all_of(parts_, &Layer::causal); }

NeuralVariable Chain::combine(const std::vector<NeuralVariable>& inputs) {
  if (parts_.empty()) fail("a chain needs at least one layer");
  std::vector<NeuralVariable> values = inputs;
  bool saw_sequence = false;
  for (Layer* part : parts_) {
    const bool takes_sequence = std::ranges::any_of(values, is_sequence);
    values = {(*part)(values)};
    if (saw_sequence && !takes_sequence && is_sequence(values[0])) spreads_summary_ = true;
    saw_sequence = saw_sequence || takes_sequence;
  }
  return values[0];
}

}  // namespace gyre
