#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <optional>

#include "support/backends.hpp"

namespace gyre::testing {

inline const CompileOptions on_gpu{.device = Device::cuda()};

/// Sets a variable of the environment while it lives.
class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// One of the simulator's counts, since this was made.
class Count {
 public:
  static bool is_available() { return counter() != nullptr; }

  explicit Count(const char* what) : what_(what), start_(counter()(what)) {}
  long long operator()() const { return counter()(what_) - start_; }

 private:
  using Counter = long long (*)(const char*);

  static Counter counter() {
    static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
    return reinterpret_cast<Counter>(dlsym(driver, "gyre_simulator_count"));
  }

  const char* what_;
  long long start_;
};

}  // namespace gyre::testing

#define NEEDS_SIMULATOR() \
  if (!Count::is_available()) GTEST_SKIP() << "a real GPU keeps no counts"
