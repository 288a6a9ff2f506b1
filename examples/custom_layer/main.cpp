#include <gyre/cli/command_line.hpp>

#include "minimal_gated.hpp"

int main(int argc, char** argv) {
  gyre::Registry registry;
  registry.add<MinimalGated>("minimal_gated");
  return gyre::run_command_line(argc, argv, registry);
}
