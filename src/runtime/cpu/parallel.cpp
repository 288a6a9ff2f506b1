#include "runtime/cpu/parallel.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace gyre::cpu {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t flush_bits = 0x8040;  // FTZ and DAZ in MXCSR.
std::uint64_t floating_point_mode() { return _mm_getcsr(); }
void set_floating_point_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t flush_bits = 1 << 24;  // FZ in FPCR.
std::uint64_t floating_point_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_floating_point_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t flush_bits = 0;
std::uint64_t floating_point_mode() { return 0; }
void set_floating_point_mode(std::uint64_t /*mode*/) {}
#endif

}  // namespace

FlushDenormals::FlushDenormals() : mode_(floating_point_mode()) {
  if ((mode_ & flush_bits) != flush_bits) set_floating_point_mode(mode_ | flush_bits);
}

FlushDenormals::~FlushDenormals() {
  if ((mode_ & flush_bits) != flush_bits) set_floating_point_mode(mode_);
}

void run_parts(int parts, void (*work)(const void* context, int part), const void* context) {
#pragma omp parallel for num_threads(parts) schedule(static, 1)
  for (int part = 0; part < parts; ++part) {
    const FlushDenormals flush;
    work(context, part);
  }
}

}  // namespace gyre::cpu
