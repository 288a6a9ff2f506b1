#pragma once

#include <string>

#include "kernel_text.hpp"

namespace gyre::cuda {

/// What every kernel starts with: kernels/prelude.cuh, and a device function for each entry of the table of functions.
inline const std::string& prelude() {
  static const std::string text = [] {
    std::string all(kernel_text::prelude);
    const auto define = [&](const std::string& name, int arity, const char* value) {
      all += "ANY T op_" + name + (arity == 1 ? "(T a)" : "(T a, T b)") + " { return " + value + "; }\n";
    };
#define GYRE_OP(name, arity, reference, simd, c_float, c_double, cuda, ...) define(#name, arity, cuda);
#include "core/ops/elementwise.inc"
    return all;
  }();
  return text;
}

}  // namespace gyre::cuda
