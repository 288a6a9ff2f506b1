#include "cli/commands.hpp"

namespace gyre {

std::vector<CommandEntry> all_commands() {
  return {
      {"predict", "Write a trained model's outputs for a file, as JSON Lines", make_predict_command()},
      {"generate", "Sample text from a language model", make_generate_command()},
      {"export", "Write a trained model in another tool's format", make_export_command()},
  };
}

}  // namespace gyre
