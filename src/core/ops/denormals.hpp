#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace gyre {

/// Sets whether this thread treats denormal numbers as zero, and restores its mode at the end of the scope.
template <bool Flushes>
class DenormalMode {
 public:
  DenormalMode() {
    if (wanted() != before_) set_mode(wanted());
  }
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;
  ~DenormalMode() {
    if (wanted() != before_) set_mode(before_);
  }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t flush_bits = 0x8040;  // FTZ and DAZ in MXCSR.
  static std::uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t flush_bits = 1 << 24;  // FZ in FPCR.
  static std::uint64_t mode() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
  static constexpr std::uint64_t flush_bits = 0;
  static std::uint64_t mode() { return 0; }
  static void set_mode(std::uint64_t /*bits*/) {}
#endif

  std::uint64_t wanted() const { return Flushes ? before_ | flush_bits : before_ & ~flush_bits; }

  std::uint64_t before_ = mode();
};

/// For Gyre's kernels: denormals can be a hundred times slower, and a decaying state is full of them.
using FlushDenormals = DenormalMode<true>;
/// For other libraries: a thread that one of them starts inherits the mode, and may go on to serve the host program.
using KeepDenormals = DenormalMode<false>;

}  // namespace gyre
