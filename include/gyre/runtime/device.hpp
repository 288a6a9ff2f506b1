#pragma once

#include <cstdint>

namespace gyre {

/// Where a computation runs.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda, reference };

  static constexpr Device cpu() { return {}; }
  /// An NVIDIA GPU, by its position among those that the process may see.
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  /// Each op's reference kernel, with no passes. Slow, and the oracle in tests.
  static constexpr Device reference() { return {Kind::reference}; }

  Kind kind = Kind::cpu;
  int index = 0;
  /// Lets a GPU round the factors of large float32 products to 10 bits, which is faster.
  bool tf32 = false;
  /// Has the CPU give large float32 products to BLAS. It does so anyway on a processor with no fused multiply-add.
  bool blas = false;

  friend bool operator==(const Device&, const Device&) = default;
};

}  // namespace gyre
