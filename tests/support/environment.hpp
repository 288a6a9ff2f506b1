#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace gyre::testing {

/// Sets a variable of the environment while it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* outer = std::getenv(name)) outer_ = outer;
    ::setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() {
    if (outer_) {
      ::setenv(name_, outer_->c_str(), 1);
    } else {
      ::unsetenv(name_);
    }
  }

 private:
  const char* name_;
  std::optional<std::string> outer_;
};

}  // namespace gyre::testing
