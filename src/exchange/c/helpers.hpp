#pragma once

#include <string>

namespace gyre::c {

/// A function, type or macro of the generated code. It is written only if its `name` occurs there.
struct Helper {
  std::string name;
  std::string definition;
};

/// The definitions of the helpers that `code` uses.
std::string helpers_for(const std::string& code);

}  // namespace gyre::c
