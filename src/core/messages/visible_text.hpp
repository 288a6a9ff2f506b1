#pragma once

#include <string>
#include <string_view>

namespace gyre {

/// Users' text for a page, a drawing or a terminal. Control characters, except those that are `kept`, become Unicode's
/// pictures of them. Bytes that are no character, as a file's name may hold, become U+FFFD.
std::string visible(std::string_view text, std::string_view kept = {});

}  // namespace gyre
