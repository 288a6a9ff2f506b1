#pragma once

#include <string_view>

#include "core/ops/elementwise.hpp"

namespace gyre::c {

/// The C of an entry of core/ops/elementwise.inc.
struct Form {
  const Op* op;
  std::string_view for_float;
  std::string_view for_double;

  std::string_view text(DType dtype) const { return dtype == float32 ? for_float : for_double; }
  /// Whether the text is the result of a helper function of `a` and `b`, and not a pattern to write in place.
  bool needs_helper(DType dtype) const { return text(dtype).find('#') == std::string_view::npos; }
};

inline constexpr Form function_forms[] = {
#define GYRE_OP(name, arity, reference, simd, c_float, c_double, ...) {&op::name, c_float, c_double},
#include "core/ops/elementwise.inc"
};

}  // namespace gyre::c
