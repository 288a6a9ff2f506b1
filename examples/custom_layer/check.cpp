#include <gyre/check/check_layer.hpp>

#include "gated_delta.hpp"
#include "minimal_gated.hpp"
#include "oscillator.hpp"

int main() {
  gyre::check_layer<MinimalGated>({{"size", 4}, {"layers", 2}, {"bidirectional", true}});
  gyre::check_layer<Oscillator>({{"size", 4}, {"dt", 0.3}});
  gyre::check_layer<GatedDeltaNet>({{"size", 4}, {"heads", 2}});
}
