#include <gyre/check/check_layer.hpp>

#include "minimal_gated.hpp"
#include "oscillator.hpp"

int main() {
  gyre::check_layer<MinimalGated>({{"size", 4}, {"layers", 2}, {"bidirectional", true}});
  gyre::check_layer<Oscillator>({{"size", 4}, {"dt", 0.3}});
}
