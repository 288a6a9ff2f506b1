#include "core/config.hpp"
#include "core/json_size.hpp"

#include <algorithm>
#include <charconv>

#include "core/files.hpp"
#include "core/message.hpp"
#include "core/suggest.hpp"

namespace gyre {
namespace {

constexpr std::size_t max_config_values = 200'000;

std::string string_at(const Json& item, std::string_view key) {
  if (item.is_string() && key == "type") return item.as_string();
  const Json* value = item.find(key);
  return value != nullptr && value->is_string() ? value->as_string() : "";
}

Json& pick(std::vector<Json>& items, const std::string& step) {
  std::vector<std::string> names;
  for (const char* key : {"name", "type"}) {
    const auto matches = [&](const Json& item) { return string_at(item, key) == step; };
    const auto count = std::ranges::count_if(items, matches);
    if (count == 1) return *std::ranges::find_if(items, matches);
    if (count > 1) fail<InputError>(count, " items have the ", key, ' ', in_quotes(step), "; give a position, from 0");
  }
  std::size_t position = 0;
  const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), position);
  if (error == std::errc() && end == step.data() + step.size()) {
    if (position >= items.size()) fail<InputError>("the list has only ", items.size(), " items, counted from 0");
    return items[position];
  }
  for (const Json& item : items) {
    const std::string name = string_at(item, item.find("name") != nullptr ? "name" : "type");
    if (!name.empty()) names.push_back(name);
  }
  fail<InputError>("nothing is named ", in_quotes(step), "; ", suggestion(step, names));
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
  Json* target = &config;
  for (std::size_t begin = 0; begin <= path.size();) {
    const std::size_t end = std::min(path.find('.', begin), path.size());
    const std::string step = path.substr(begin, end - begin);
    if (step.empty()) fail<InputError>("the path has an empty step");
    if (target->is_string()) *target = {{"type", *target}};
    if (target->is_number() || target->is_bool()) fail<InputError>(path.substr(0, begin - 1), " has no keys");
    target = target->is_array() ? &pick(target->items(), step) : &(*target)[step];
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

Json read_config(const std::string& path, std::span<const std::string> settings) {
  Json config = parse_json_within({.values = max_config_values}, read_file(path, max_config_bytes), path);
  if (!config.is_object()) fail<InputError>(path, ": a config is an object in braces, not ", excerpt(config));
  for (const std::string& setting : settings) apply_setting(config, setting);
  return config;
}

}  // namespace gyre
