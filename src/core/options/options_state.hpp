#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "gyre/core/options.hpp"

namespace gyre {

struct FamilyDescription {
  struct Type {
    std::string name;
    std::string help;
    Options options;
  };
  std::string name;
  std::vector<Type> types;
};

/// What has been declared on one object, and what was read.
struct OptionsState {
  using ValueType = Options::ValueType;

  struct Entry {
    enum class Form : std::uint8_t { value, section, typed };

    std::string name;
    std::string help;
    Form form = Form::value;
    ValueType type;
    Allowed allowed;
    Json fallback;
    bool required = false;
    /// The name of a `typed` entry's family.
    std::string family;

    bool missing = false;
    Json value;
    std::vector<Options> children;
  };

  Json object;
  std::string source;
  std::string path;
  std::string type;
  /// Whether "type" is a key of this object that `Options::typed` has read.
  bool is_typed = false;
  std::deque<Entry> entries;
  std::weak_ptr<const OptionsState> parent;
  /// The elements of all typed lists, such as layers, in the document that this is part of.
  std::shared_ptr<std::size_t> typed_elements = std::make_shared<std::size_t>();
  /// For the first unknown key: the other types of the family that do have it.
  std::string owners_of_unknown;
  std::vector<std::string> warnings;
  /// Set when the options are read only for their schema. Gains each family that is met.
  std::deque<FamilyDescription>* families = nullptr;

  static OptionsState& of(const Options& options) { return *options.state_; }
  static Options child_of(const Options& parent, Json object, std::string path);

  Entry* find(std::string_view name);
  std::string path_to(std::string_view name) const;
  std::vector<std::string> names() const;
  /// Null if every key has been read.
  const std::string* first_unknown() const;
};

constexpr std::size_t max_typed_elements = 2500;
/// Adds to the document's `typed_elements`. Past the limit, that is a fault of the option `name`.
void count_typed_elements(const Options& options, std::string_view name, std::size_t count);

/// Runs `declare` on an empty object, and adds the families that it names to `families`.
Options describe(const DeclareOptions& declare, std::deque<FamilyDescription>& families);

/// Such as "a whole number" and "at least 1"; the second is empty if any value is allowed.
std::string kind_text(Json::Kind kind);
std::string range_text(const Allowed& allowed);

/// Throw `InputError` for the first such key in `options` or below it, if there is one.
void refuse_unknown_keys(const Options& options);
void refuse_missing_keys(const Options& options);

}  // namespace gyre
