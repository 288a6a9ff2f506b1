#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/json.hpp"
#include "gyre/layers/registry.hpp"

// Targets run in a folder that holds the data files of make_seeds.py.
namespace gyre::fuzz {

struct Target {
  std::string name;
  /// Must return or throw `Error`, whatever the input.
  void (*run)(std::string_view input);
  /// Whether inputs are mostly JSON, so that `mutate` helps.
  bool takes_json = false;
  /// Whether they are Protocol Buffers, for `mutate_fields`.
  bool takes_protobuf = false;
};

std::vector<Target> data_targets();
std::vector<Target> model_targets();

/// With the built-in data types.
const Registry& registry();
/// A path in this process's temporary folder.
std::string scratch_path(const std::string& name);
std::string scratch_file(const std::string& name, std::string_view bytes);
/// Whether a string in it could name standard input, or a file outside the present folder.
bool leaves_folder(const Json& json);

/// Changes a value somewhere in the document.
void mutate(Json& document, std::uint32_t seed);

/// Changes a field somewhere in a message of Protocol Buffers, and mends the lengths of those around it.
/// `change_bytes` is for what is no message.
std::string mutate_fields(std::string_view bytes, std::uint32_t seed, std::string (*change_bytes)(std::string_view));

/// One of several ways to use an input. The length picks it, so that inputs stay plain files.
template <class Choice>
Choice pick(std::string_view input, const std::vector<Choice>& choices) {
  return choices[input.size() % choices.size()];
}

}  // namespace gyre::fuzz
