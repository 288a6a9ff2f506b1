#pragma once

#include <string>
#include <vector>

#include "gyre/core/json.hpp"

namespace gyre {

/// A guess at the "data" of a config, for `gyre init`.
struct Draft {
  struct Entry {
    std::string key;
    Json value;
    std::string comment;
    /// For a layer that holds others, so that each gets a line and a comment of its own.
    std::vector<Entry> layers{};
  };

  /// Adds or replaces an entry. Null removes it.
  void set(const Entry& entry);
  Json to_json() const;

  std::vector<Entry> entries;
  /// Changes to make, one after another, as long as the data gives no examples.
  std::vector<Entry> fallbacks;
  /// Of what was left out or assumed.
  std::vector<std::string> warnings;
  /// Whether whole numbers among the targets are classes.
  bool whole_numbers_are_classes = true;
};

/// The rest of that config.
struct Recipe {
  std::vector<Draft::Entry> model;
  Draft::Entry loss;
  std::vector<Draft::Entry> train;
};

/// One answer to what a file leaves open.
struct Choice {
  /// Options of the data, by their paths within it.
  Json settings;
  std::string meaning;
};

/// Throws `InputError`, with the --set for each choice.
[[noreturn]] void ask(const std::string& path, const std::string& question, const std::vector<Choice>& choices);
/// As it is typed in a shell, such as --set data.targets=load.
std::string as_setting(const std::string& key, const Json& value);

/// Looks at a file or a folder. `given` holds the options that the user has set, which the guess builds on. With a
/// `target`, the two are recordings of an amplifier's input and output.
Draft draft_data(const std::string& path, const std::string& target, const Json& given);

}  // namespace gyre
