#pragma once

#include <string>
#include <string_view>

#include "gyre/layers/registry.hpp"

namespace gyre {

/// Adds types that give way to any other of the same name, whichever is added first.
class BuiltinTypes {
 public:
  /// The registry files them under this prefix, which is not allowed in other names.
  static constexpr std::string_view prefix = "builtin:";

  explicit BuiltinTypes(Registry& registry) : registry_(registry) {}

  /// As `Registry::add`.
  template <class T, class... Factory>
  void add(const std::string& name, const std::string& help, const Factory&... factory) const {
    registry_.add<T>(std::string(prefix) + name, help, factory...);
  }

 private:
  Registry& registry_;
};

/// The layers, losses and initializers that every config can name.
void add_builtins(const BuiltinTypes& registry);

}  // namespace gyre
