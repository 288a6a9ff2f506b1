#pragma once

#include <string>
#include <string_view>

namespace gyre {

/// For a file that an export writes beside the one that the user named. Throws `InputError` if there is one at `path`
/// that does not have `mark`, which every such export has, in its first bytes.
void check_companion_file(const std::string& path, std::string_view mark);

}  // namespace gyre
