#include "cli/model_arguments.hpp"

#include <algorithm>
#include <filesystem>

#include "core/messages/message.hpp"
#include "data/words.hpp"

namespace gyre {

void add_model_argument(Arguments& arguments, std::string& model) {
  arguments.add("MODEL", model, "A run folder or a model file", {.required = true});
}

void add_reading_arguments(Arguments& arguments, std::vector<std::string>& settings) {
  arguments.add("--set", settings, "Change how the data is read, such as data.gaps=ignore",
                {.placeholder = "PATH=VALUE"});
}

void refuse_binary_output(const std::string& output, const std::string& usual) {
  for (const char* suffix : {".xlsx", ".npy", ".gz", ".flac", ".mp3"}) {
    if (lower_case(output).ends_with(suffix))
      fail<InputError>("-o ", output, ": predictions are not written as ", suffix, "; name a ", usual, " file");
  }
}

void warn_of_unknown_suffix(const std::string& output, const std::vector<std::string>& known,
                            const std::string& format) {
  const std::string suffix = lower_case(std::filesystem::path(output).extension().string());
  if (suffix.empty() || std::ranges::count(known, suffix) > 0) return;
  CommandContext::warn(message("-o ", output, ": the suffix ", suffix, " is not known, so the file is written as ",
                               format, "; name a ", known[0], " or ", known[1], " file"));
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
