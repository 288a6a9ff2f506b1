#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "data/storage/archive.hpp"

namespace gyre {

using Transfer = std::function<void(Archive&)>;

/// Whole or not at all. Returns its size, and throws `Error` if it cannot be written.
std::uint64_t write_cache_file(const std::string& path, std::uint64_t stamp, const Transfer& contents);

/// Maps the file, unless it is absent, has another `stamp` or is damaged. `contents` may have been called even then.
bool read_cache_file(const std::string& path, std::uint64_t stamp, const Transfer& contents);

/// A hash of all that is transferred.
std::uint64_t hash_of(const Transfer& contents);

}  // namespace gyre
