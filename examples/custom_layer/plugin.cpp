#include <gyre/layers/registry.hpp>

#include "minimal_gated.hpp"
#include "oscillator.hpp"

GYRE_PLUGIN(registry) {
  registry.add<MinimalGated>("minimal_gated", "A cell with one gate.");
  registry.add<Oscillator>("oscillator", "Coupled, damped oscillators.");
}
