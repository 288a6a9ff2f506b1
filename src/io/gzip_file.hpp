#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gyre {

/// The bytes of a file, gzipped or not, or of standard input for "-", piece by piece. Throws `InputError` for a file
/// that is damaged or unpacks to far more than its size.
void read_pieces(const std::string& path, const std::function<void(std::string_view)>& take);

}  // namespace gyre
