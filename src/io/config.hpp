#pragma once

#include <span>
#include <string>
#include <string_view>

#include "gyre/core/json.hpp"

namespace gyre {

constexpr std::size_t max_config_bytes = std::size_t{4} << 20;

/// The JSON object in a config file, after each `PATH=VALUE` of `settings`.
Json read_config(const std::string& path, std::span<const std::string> settings = {});

/// A component of the path picks from a list by an object's "name", by its "type" if no other has it, or by position.
/// Failing those, it picks a layer that is nested in the list. The value is JSON, else a string.
void apply_setting(Json& config, std::string_view setting);

}  // namespace gyre
