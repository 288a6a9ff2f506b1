// `--set PATH=VALUE`.
#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/config.hpp"

namespace gyre {
namespace {

std::string string_at(const Json& item, std::string_view key) {
  if (item.is_string() && key == "type") return item.as_string();
  const Json* value = item.find(key);
  return value != nullptr && value->is_string() ? value->as_string() : "";
}

std::string name_or_type(const Json& item) { return string_at(item, item.find("name") != nullptr ? "name" : "type"); }

/// A lone value stands for a list of one.
std::span<Json> items_of(Json& list) { return list.is_array() ? std::span(list.items()) : std::span(&list, 1); }

struct Nested {
  Json* layer;
  /// From the list that was searched.
  std::string path;
};

/// The layers within `items`, at any depth.
void add_nested(std::span<Json> items, const std::string& prefix, std::vector<Nested>& nested) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    for (const std::string key : {"layers", "cell", "readout"}) {
      const Json* value = items[i].find(key);
      if (value == nullptr || value->is_number()) continue;
      const std::string path = message(prefix, i, '.', key, '.');
      const std::span<Json> inner = items_of(items[i][key]);
      for (std::size_t j = 0; j < inner.size(); ++j) nested.push_back({&inner[j], message(path, j)});
      add_nested(inner, path, nested);
    }
  }
}

Json* find_listed(std::span<Json> items, const std::string& component) {
  for (const char* key : {"name", "type"}) {
    const auto matches = [&](const Json& item) { return string_at(item, key) == component; };
    const auto count = std::ranges::count_if(items, matches);
    if (count == 1) return &*std::ranges::find_if(items, matches);
    if (count > 1)
      fail<InputError>(count, " items have the ", key, ' ', in_quotes(component), "; give a position, from 0");
  }
  std::size_t position = 0;
  const auto [end, error] = std::from_chars(component.data(), component.data() + component.size(), position);
  if (error != std::errc() || end != component.data() + component.size()) return nullptr;
  if (position >= items.size()) fail<InputError>("the list has only ", items.size(), " items, counted from 0");
  return &items[position];
}

/// By the name that a layer gets if it has none, such as "dense_2".
Json* find_unnamed(std::span<Json> items, const std::string& component) {
  std::set<std::string> taken;
  for (const Json& item : items) taken.insert(string_at(item, "name"));
  std::map<std::string, int> uses;
  for (Json& item : items) {
    const std::string type = string_at(item, "type");
    if (type.empty() || !string_at(item, "name").empty()) continue;
    std::string name = type;
    while (!taken.insert(name).second) name = message(type, '_', ++uses[type] + 1);
    if (name == component) return &item;
  }
  return nullptr;
}

Json* find_nested(std::span<Json> items, const std::string& component) {
  std::vector<Nested> nested;
  add_nested(items, {}, nested);
  for (const char* key : {"name", "type"}) {
    std::vector<Nested> found = nested;
    std::erase_if(found, [&](const Nested& one) { return string_at(*one.layer, key) != component; });
    if (found.size() == 1) return found[0].layer;
    if (found.empty()) continue;
    fail<InputError>(found.size(), " nested layers have the ", key, ' ', in_quotes(component), "; in its place, write ",
                     found[0].path, " or ", found[1].path, found.size() > 2 ? ", and so on" : "");
  }
  return nullptr;
}

/// Null if nothing has this name.
Json* find_item(std::span<Json> items, const std::string& component) {
  for (const auto find : {find_listed, find_unnamed, find_nested}) {
    if (Json* found = find(items, component)) return found;
  }
  return nullptr;
}

Json& pick(std::span<Json> items, const std::string& component) {
  if (Json* found = find_item(items, component)) return *found;
  std::vector<Nested> nested;
  add_nested(items, {}, nested);
  std::vector<std::string> names;
  for (const Json& item : items) names.push_back(name_or_type(item));
  for (const Nested& one : nested) names.push_back(name_or_type(*one.layer));
  std::erase(names, "");
  fail<InputError>("nothing is named ", in_quotes(component), "; ", suggestion(component, names));
}

/// A path component that an object has no key for may name one of its layers, or the object itself if it stands for a
/// list.
Json& enter(Json& object, const std::string& component, bool stands_for_list) {
  if (object.find(component) != nullptr) return object[component];
  const Json* layers = object.find("layers");
  Json* found = stands_for_list ? find_listed({&object, 1}, component) : nullptr;
  if (found == nullptr && layers != nullptr && !layers->is_number())
    found = find_item(items_of(object["layers"]), component);
  return found != nullptr ? *found : object[component];
}

Json setting_value(std::string_view text) {
  try {
    return Json::parse(text, "the value");
  } catch (const InputError&) {
    if (text.starts_with('{') || text.starts_with('[')) throw;
    return text;
  }
}

void set(Json& config, std::string_view setting) {
  const std::size_t equals = setting.find('=');
  if (equals == std::string_view::npos) fail<InputError>("expected PATH=VALUE");
  // Errors give paths as "model[1].size", so that form is taken too.
  std::string path(setting.substr(0, equals));
  std::ranges::replace(path, '[', '.');
  std::erase(path, ']');
  if (std::ranges::count(path, '.') >= Json::max_depth) fail<InputError>("the path is too long");
  static const std::set<std::string> lists{"model", "loss", "layers", "cell", "readout"};
  Json* target = &config;
  bool stands_for_list = false;
  for (std::size_t begin = 0; begin <= path.size();) {
    const std::size_t end = std::min(path.find('.', begin), path.size());
    const std::string component = path.substr(begin, end - begin);
    if (component.empty()) fail<InputError>("the path has an empty step");
    if (target->is_string()) *target = {{"type", *target}};
    if (target->is_number() || target->is_bool()) fail<InputError>(path.substr(0, begin - 1), " has no keys");
    if (target->is_array()) {
      target = &pick(target->items(), component);
    } else {
      // The last component is an option, even if a layer has its name.
      target = end == path.size() ? &(*target)[component] : &enter(*target, component, stands_for_list);
    }
    stands_for_list = lists.contains(component);
    begin = end + 1;
  }
  *target = setting_value(setting.substr(equals + 1));
}

}  // namespace

void apply_setting(Json& config, std::string_view setting) {
  try {
    set(config, setting);
  } catch (const InputError& error) {
    fail<InputError>("--set ", setting, ": ", error.what());
  }
}

}  // namespace gyre
