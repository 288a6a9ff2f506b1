#pragma once

#include <span>
#include <string>
#include <string_view>

#include "gyre/core/options.hpp"

namespace gyre {

constexpr std::size_t max_config_bytes = std::size_t{4} << 20;

/// The JSON object in a config file, after each `PATH=VALUE` of `settings`.
Json read_config(const std::string& path, std::span<const std::string> settings = {});

/// A step of the path picks from a list by an object's "name", by its "type" if no other has it, or by position.
/// Failing those, it picks a layer that is nested in the list. The value is JSON, else a string.
void apply_setting(Json& config, std::string_view setting);

/// The JSON Schema of the objects that `declare` reads.
Json json_schema(const DeclareOptions& declare);
/// The same as Markdown tables, one for each section and type.
std::string markdown_reference(const DeclareOptions& declare);

}  // namespace gyre
