#pragma once

#include <string>

namespace gyre {

struct ModuleEntry {
  /// Null if there is a `problem`.
  void* function = nullptr;
  std::string problem;
};

/// Loads one of Gyre's optional parts, which lie beside its libraries, and finds a function in it.
ModuleEntry find_module_entry(const char* file, const char* function);

}  // namespace gyre
