#include "gyre/layers/registry.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/plugin_types.hpp"
#include "layers/network/builtins.hpp"

namespace gyre {

namespace {

std::string without_prefix(const std::string& name) {
  return name.starts_with(BuiltinTypes::prefix) ? name.substr(BuiltinTypes::prefix.size()) : name;
}

}  // namespace

Registry::Registry() { add_builtins(BuiltinTypes(*this)); }

void Registry::insert(Entry entry) {
  const std::string name = without_prefix(entry.name);
  const bool built_in = name != entry.name;
  const auto is_plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) {
    fail("the ", entry.kind, " type ", in_quotes(name), " needs a name of lower-case letters, digits and _");
  }
  entry.make = [name, built_in, make = std::move(entry.make)](const Options& options, const Registry& registry) {
    declare_type_origin(options, name, built_in);
    return make(options, registry);
  };
  for (Entry& other : entries_) {
    if (other.kind != entry.kind || without_prefix(other.name) != name) continue;
    if (built_in) return;
    if (other.name == name)
      fail("the ", entry.kind, " type ", in_quotes(name), " already exists; give the new one another name");
    other = std::move(entry);
    return;
  }
  entries_.push_back(std::move(entry));
}

const Registry::Entry& Registry::find(const std::string& kind, const std::string& name) const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    if (entry.kind == kind && names.emplace_back(without_prefix(entry.name)) == name) return entry;
  }
  fail<InputError>("unknown ", kind, " type ", in_quotes(name), "; ", suggestion(name, names));
}

TypeFamily Registry::family(const std::string& kind, void (*destroy)(void*)) const {
  TypeFamily result{kind, {}};
  for (const Entry& entry : entries_) {
    if (entry.kind != kind) continue;
    result.types.push_back({without_prefix(entry.name), entry.help,
                            [this, destroy, make = entry.make](Options& options) { destroy(make(options, *this)); }});
  }
  return result;
}

void Registry::load_plugin(const std::string& path) {
  // A name without a slash would be looked up among the system's libraries.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own message.
  if (library == nullptr) fail<InputError>("cannot load the plugin ", dlerror());

  const auto version = reinterpret_cast<decltype(&gyre_plugin_version)>(dlsym(library, "gyre_plugin_version"));
  const auto add_types = reinterpret_cast<decltype(&gyre_register_plugin)>(dlsym(library, "gyre_register_plugin"));
  if (version == nullptr || add_types == nullptr) fail<InputError>(path, " is no plugin: it has no GYRE_PLUGIN");
  if (version() != plugin_interface_version) {
    fail<InputError>(path, " was built for another version of Gyre; compile it again against this one");
  }
  try {
    add_types(*this);
  } catch (const Error& error) {
    fail<InputError>(path, ": ", error.what());
  }
}

}  // namespace gyre
