#pragma once

#include <cstdint>
#include <string_view>

namespace gyre {

/// Moves `offset` past a code point, which is negative if the bytes are not UTF-8.
std::int32_t next_code_point(std::string_view text, std::size_t& offset);

/// The offset of the first byte that is zero or is not UTF-8; `npos` if there is none.
std::size_t find_bad_text(std::string_view text);

}  // namespace gyre
