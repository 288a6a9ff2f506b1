#include "io/config.hpp"

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/files.hpp"
#include "io/json_size.hpp"

namespace gyre {

Json read_config(const std::string& path, std::span<const std::string> settings) {
  constexpr std::size_t max_values = 200'000;
  Json config = parse_json_within({.values = max_values}, read_file(path, max_config_bytes), path);
  if (!config.is_object()) fail<InputError>(path, ": a config is an object in braces, not ", excerpt(config));
  for (const std::string& setting : settings) apply_setting(config, setting);
  return config;
}

}  // namespace gyre
