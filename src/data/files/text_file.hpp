#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/storage/large_vector.hpp"
#include "data/warn.hpp"

namespace gyre {

/// The bytes of a file, gzipped or not, or of standard input for "-".
LargeVector<char> read_unpacked(const std::string& path);

/// The same, but as they are, also if gzipped.
LargeVector<char> read_large_file(const std::string& path);

inline std::string_view view_of(const LargeVector<char>& bytes) { return {bytes.data(), bytes.size()}; }

/// A UTF-8 file, gzipped or not, or standard input for "-". The result has no byte order mark, and its lines end in
/// "\n" alone.
std::string read_text(const std::string& path);

/// The same, for a file that may be larger than memory.
LargeVector<char> read_large_text(const std::string& path);

/// The same in pieces, which end where a line does. A line of over 16 MiB is cut after a space, or between characters.
void read_text_pieces(const std::string& path, const std::function<void(std::string_view)>& take);

/// As `read_text`, for free text with an example on each line, where a stray CR is a space.
std::string read_example_lines(const std::string& path, const Warn& warn);

/// Without their ends. Line n of the file is element n - 1.
std::vector<std::string_view> lines_of(std::string_view text);

}  // namespace gyre
