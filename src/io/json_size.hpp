#pragma once

#include <cstddef>
#include <string_view>

#include "gyre/core/json.hpp"

namespace gyre {

struct JsonSize {
  /// Numbers, strings, lists and all others.
  std::size_t values = 4'000'000;
  std::size_t objects = 400'000;
};

/// As `Json::parse`, but first refuses a text past `limit`: a parsed value takes up to fifty times its text's memory.
Json parse_json_within(const JsonSize& limit, std::string_view text, std::string_view source);

}  // namespace gyre
