#pragma once

#include <string>

namespace gyre::cuda {

/// One of NVIDIA's shared libraries. It stays loaded.
class Library {
 public:
  /// `remedy` ends the error if it is missing or too old.
  Library(const std::string& name, std::string remedy);

  void* symbol(const char* name) const;

 private:
  void* handle_;
  std::string remedy_;
};

}  // namespace gyre::cuda

#define GYRE_QUOTED(name) #name
/// Declares a member that points to the function `name` of the member `library`. NVIDIA's headers rename many functions
/// by macros, which apply here too.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declared name cannot have them
#define GYRE_IMPORT(name) decltype(&::name) name = reinterpret_cast<decltype(name)>(library.symbol(GYRE_QUOTED(name)))
