#pragma once

#include <string>

#include "gyre/core/options.hpp"

// A plugin's type, or a program's own, may have a built-in one's name. So its options are marked, in saved configs too.
namespace gyre {

/// For options that are about to make the registry's type `name`. Marks them if that is a plugin's. Otherwise throws if
/// they were saved with the mark.
void declare_type_origin(const Options& options, const std::string& name, bool built_in);

/// What code that knows types by name must compare: "lstm" for the built-in type, and "plugin:lstm" for any other.
std::string qualified_type(const Options& options);
/// The same for an object of a filled-in config.
std::string qualified_type(const Json& filled);

}  // namespace gyre
