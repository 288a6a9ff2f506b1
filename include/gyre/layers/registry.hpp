#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "gyre/core/options.hpp"

namespace gyre {

/// The types that a config can name: layers, losses, initializers and data readers. A class is filed under its `Kind`,
/// the base class that `Layer`, `Loss`, `InitializerType` or `Reader` gives it.
class Registry {
 public:
  template <class Kind>
  using Factory = std::function<std::unique_ptr<Kind>(const Options&)>;

  /// With the built-in layers, losses and initializers.
  Registry();

  /// `T` is constructed from `const Options&`, and also from the registry if it takes one. The constructor reads each
  /// of its options, which declares them; it is also run on empty options, to make the schema.
  template <class T>
  void add(const std::string& name, const std::string& help = {}) {
    using Kind = typename T::Kind;
    insert({Kind::kind_name, name, help, [](const Options& options, const Registry& registry) -> void* {
              if constexpr (std::is_constructible_v<T, const Options&, const Registry&>) {
                return static_cast<Kind*>(new T(options, registry));
              } else if constexpr (std::is_constructible_v<T, const Options&>) {
                return static_cast<Kind*>(new T(options));
              } else {
                return static_cast<Kind*>(new T());
              }
            }});
  }

  template <class Kind>
  void add(const std::string& name, const std::string& help, const Factory<Kind>& factory) {
    insert({Kind::kind_name, name, help,
            [factory](const Options& options, const Registry&) -> void* { return factory(options).release(); }});
  }

  /// For `Options::typed`. It refers to this registry.
  template <class Kind>
  TypeFamily family() const {
    return family(Kind::kind_name, [](void* made) { delete static_cast<Kind*>(made); });
  }

  /// From options that `Options::typed` gave.
  template <class Kind>
  std::unique_ptr<Kind> make(const Options& options) const {
    return make<Kind>(options.type(), options);
  }
  template <class Kind>
  std::unique_ptr<Kind> make(const std::string& type, const Options& options) const {
    return std::unique_ptr<Kind>(static_cast<Kind*>(find(Kind::kind_name, type).make(options, *this)));
  }

  /// Runs the `GYRE_PLUGIN` of a shared library, which then stays loaded.
  void load_plugin(const std::string& path);

 private:
  struct Entry {
    std::string kind;
    std::string name;
    std::string help;
    std::function<void*(const Options&, const Registry&)> make;
  };

  void insert(Entry entry);
  const Entry& find(const std::string& kind, const std::string& name) const;
  TypeFamily family(const std::string& kind, void (*destroy)(void*)) const;

  std::vector<Entry> entries_;
};

/// Changes whenever a plugin must be compiled again.
inline constexpr int plugin_interface_version = 1;

}  // namespace gyre

/// Defined by `GYRE_PLUGIN`. A program that has the macro in its own sources can call it.
extern "C" [[gnu::visibility("default")]] void gyre_register_plugin(gyre::Registry& registry);
extern "C" [[gnu::visibility("default")]] int gyre_plugin_version();

/// Starts the one function of a plugin that adds its types: `GYRE_PLUGIN(registry) { registry.add<Mine>("mine"); }`
#define GYRE_PLUGIN(registry)                                                     \
  extern "C" int gyre_plugin_version() { return gyre::plugin_interface_version; } \
  extern "C" void gyre_register_plugin(gyre::Registry&(registry))
