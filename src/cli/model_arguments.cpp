#include "cli/model_arguments.hpp"

#include <filesystem>

#include "core/messages/message.hpp"

namespace gyre {

void add_model_argument(Arguments& arguments, std::string& model) {
  arguments.add("MODEL", model, "A run folder or a model file", {.required = true});
}

void check_output_path(const std::string& output, const std::vector<std::string>& inputs) {
  namespace fs = std::filesystem;
  std::error_code missing;
  for (const std::string& input : inputs) {
    if (fs::is_regular_file(output, missing) && fs::equivalent(output, input, missing)) {
      fail<InputError>("-o ", output, ": that file is also read; write to another");
    }
  }
  const fs::path folder = fs::path(output).parent_path();
  if (fs::is_directory(output, missing)) fail<InputError>("-o ", output, ": that is a folder; name a file");
  if (!folder.empty() && !fs::is_directory(folder, missing))
    fail<InputError>("-o ", output, ": there is no folder ", folder.string());
}

}  // namespace gyre
