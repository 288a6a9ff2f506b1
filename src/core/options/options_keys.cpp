// Unknown, misplaced and missing keys.
#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/options_state.hpp"

namespace gyre {
namespace {

/// The path of an option below `state` that `key` names: exactly, or else nearly. Empty if there is none.
std::string find_below(const OptionsState& state, const std::string& key, bool exactly) {
  const std::vector<std::string> names = state.names();
  const std::string name = nearest_name(key, names);
  if (!name.empty() && name != "type" && (!exactly || name == key)) return state.path_to(name);
  for (const OptionsState::Entry& entry : state.entries) {
    for (const Options& child : entry.children) {
      if (std::string path = find_below(OptionsState::of(child), key, exactly); !path.empty()) return path;
    }
  }
  return {};
}

/// As `find_below`, in ever wider parts of the config.
std::string find_around(const OptionsState& state, const std::string& key, bool exactly) {
  std::string path = find_below(state, key, exactly);
  const std::shared_ptr<const OptionsState> parent = state.parent.lock();
  return path.empty() && parent ? find_around(*parent, key, exactly) : path;
}

std::string remedy(const OptionsState& state, const std::string& key) {
  for (const char* needless :
       {"input_size", "input_dim", "input_shape", "in_features", "in_channels", "num_embeddings", "batch_first"}) {
    if (key == needless) return "leave it out, since a layer takes its input's shape from the data or the layer before";
  }
  const std::vector<std::string> names = state.names();
  if (!nearest_name(key, names).empty()) return suggestion(key, names);
  if (!state.owners_of_unknown.empty()) {
    return message("it is an option of ", state.owners_of_unknown, ", not of ", state.type);
  }
  for (const bool exactly : {true, false}) {
    if (const std::string path = find_around(state, key, exactly); !path.empty())
      return message("did you mean ", path, '?');
  }
  return suggestion(key, names);
}

}  // namespace

std::vector<std::string> OptionsState::names() const {
  std::vector<std::string> result;
  if (is_typed) result.emplace_back("type");
  for (const Entry& entry : entries) result.push_back(entry.name);
  return result;
}

const std::string* OptionsState::first_unknown() const {
  const std::vector<std::string> known = names();
  for (const std::string& key : object.keys()) {
    // Editors find a config's schema by this key.
    if (key == "$schema" && path.empty()) continue;
    if (std::ranges::find(known, key) == known.end()) return &key;
  }
  return nullptr;
}

void refuse_unknown_keys(const Options& options) {
  const OptionsState& state = OptionsState::of(options);
  if (const std::string* key = state.first_unknown()) {
    options.fail(key->empty() ? "\"\"" : *key, message("unknown key; ", remedy(state, *key)));
  }
  for (const OptionsState::Entry& entry : state.entries) {
    for (const Options& child : entry.children) refuse_unknown_keys(child);
  }
}

void refuse_missing_keys(const Options& options) {
  OptionsState& state = OptionsState::of(options);
  for (const OptionsState::Entry& entry : state.entries) {
    if (entry.missing) {
      const std::vector<std::string> wanted = {entry.name};
      for (const std::string& key : state.object.keys()) {
        if (state.find(key) == nullptr && key != "type" && !nearest_name(key, wanted).empty()) {
          options.fail(key, message("unknown key; ", suggestion(key, wanted)));
        }
      }
      options.fail(entry.name, message("is required. ", entry.help));
    }
    for (const Options& child : entry.children) refuse_missing_keys(child);
  }
}

}  // namespace gyre
