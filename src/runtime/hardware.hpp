#pragma once

#include "gyre/runtime/function.hpp"

namespace gyre {

/// Where the functions of a model or a run are to compute.
struct Hardware {
  Device device{};
  int threads = 0;

  CompileOptions options(Updates updates = {}) const {
    return {.updates = std::move(updates), .device = device, .threads = threads};
  }
};

}  // namespace gyre
