// libFuzzer's entry points. The environment variable GYRE_FUZZ_TARGET names the target.
#include <algorithm>
#include <cstdlib>

#include "core/messages/suggest.hpp"
#include "fuzz/targets.hpp"
#include "support/scratch.hpp"
#include "train/jobs/builtin_readers.hpp"

namespace gyre::fuzz {
namespace {

const Target& chosen_target() {
  static const Target chosen = [] {
    const char* given = std::getenv("GYRE_FUZZ_TARGET");
    const std::string name = given == nullptr ? "" : given;
    std::vector<std::string> names;
    for (const std::vector<Target>& targets : {model_targets(), data_targets()}) {
      for (const Target& target : targets) {
        if (names.emplace_back(target.name) == name) return target;
      }
    }
    throw std::invalid_argument("GYRE_FUZZ_TARGET names no target; " + suggestion(name, names));
  }();
  return chosen;
}

const testing::Scratch& scratch() {
  static const testing::Scratch folder;
  return folder;
}

}  // namespace

const Registry& registry() {
  static const Registry all = with_builtin_readers();
  return all;
}

std::string scratch_path(const std::string& name) { return scratch().path(name); }

std::string scratch_file(const std::string& name, std::string_view bytes) { return scratch().write(name, bytes); }

bool leaves_folder(const Json& json) {
  if (json.is_array() || json.is_object()) return std::ranges::any_of(json.items(), leaves_folder);
  if (!json.is_string()) return false;
  const std::string& text = json.as_string();
  return text == "-" || text.starts_with('.') || text.starts_with('~') || text.find('/') != std::string::npos;
}

}  // namespace gyre::fuzz

extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    gyre::fuzz::chosen_target().run({reinterpret_cast<const char*>(data), size});
  } catch (const gyre::Error&) {
    return 0;
  }
  return 0;
}

/// Changed bytes seldom leave JSON or Protocol Buffers valid, so most changes are made to their values.
std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size, unsigned seed) {
  if (gyre::fuzz::chosen_target().takes_protobuf && seed % 4 != 0) {
    const auto change_bytes = [](std::string_view bytes) {
      std::string changed = std::string(bytes) + std::string(32, '\0');
      changed.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(changed.data()), bytes.size(), changed.size()));
      return changed;
    };
    const std::string text = gyre::fuzz::mutate_fields({reinterpret_cast<const char*>(data), size}, seed, change_bytes);
    return text.size() > max_size ? size : std::ranges::copy(text, data).out - data;
  }
  if (!gyre::fuzz::chosen_target().takes_json || seed % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  try {
    gyre::Json document = gyre::Json::parse({reinterpret_cast<const char*>(data), size});
    gyre::fuzz::mutate(document, seed);
    const std::string text = document.dump();
    return text.size() > max_size ? size : std::ranges::copy(text, data).out - data;
  } catch (const gyre::Error&) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
}
}
