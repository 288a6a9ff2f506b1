#pragma once

namespace gyre {

/// The compiler's passes. Switching one off changes speed and rounding, and nothing else.
struct Passes {
  bool simplify = true;
  bool hoist = true;
  bool sink = true;
  bool merge_products = true;
  bool fuse = true;
  bool plan_memory = true;
  /// Fuses elementwise work and reductions into machine code, on processors for which Gyre can write it.
  bool generate_code = true;

  static Passes none() { return {false, false, false, false, false, false, false}; }
};

}  // namespace gyre
