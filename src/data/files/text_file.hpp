#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/warn.hpp"

namespace gyre {

/// The bytes of a file, gzipped or not, or of standard input for "-".
std::string read_unpacked(const std::string& path);

/// A UTF-8 file, gzipped or not, or standard input for "-". The result has no byte order mark, and its lines end in
/// "\n" alone.
std::string read_text(const std::string& path);

/// The same for free text with an example on each line, where a stray CR is a space.
std::string read_example_lines(const std::string& path, const Warn& warn);

/// Without their ends. Line n of the file is element n - 1.
std::vector<std::string_view> lines_of(std::string_view text);

}  // namespace gyre
