#pragma once

#include <functional>
#include <string>

namespace gyre {

/// Takes a warning, as `DataContext::warn` does.
using Warn = std::function<void(const std::string&)>;

/// For a file that is read a second time, or whose warnings no one would see.
inline void ignore_warning(const std::string& /*text*/) {}

}  // namespace gyre
