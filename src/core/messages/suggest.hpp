#pragma once

#include <span>
#include <string>
#include <string_view>

namespace gyre {

class Json;

/// The one of `names` that `word` most likely stands for, as a misspelling or as another framework's term. Empty if
/// none.
std::string nearest_name(std::string_view word, std::span<const std::string> names);

/// The end of a message about an unknown `word`: `did you mean "size"?`, or else `expected one of a, b, c`.
std::string suggestion(std::string_view word, std::span<const std::string> names);

/// Users' text for a message: in quotes, escaped, and cut if it is long.
std::string in_quotes(std::string_view text);
/// A value for a message, cut if it is long.
std::string excerpt(const Json& value);

}  // namespace gyre
