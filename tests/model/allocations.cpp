#include "model/allocations.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#ifdef __has_feature
#if __has_feature(thread_sanitizer) || __has_feature(address_sanitizer)
#define GYRE_SANITIZER_ALLOCATES
#endif
#endif

namespace {

std::atomic<std::int64_t> count = 0;

}  // namespace

std::int64_t gyre::testing::allocations() { return count; }

#ifdef GYRE_SANITIZER_ALLOCATES
// A sanitizer's own `operator new` cannot be replaced, but it calls this.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*size*/) { ++count; }
#else
void* operator new(std::size_t size, std::align_val_t alignment) {
  ++count;
  void* memory = nullptr;
  if (::posix_memalign(&memory, std::max(static_cast<std::size_t>(alignment), sizeof(void*)), size) != 0)
    throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t size) { return operator new(size, std::align_val_t{__STDCPP_DEFAULT_NEW_ALIGNMENT__}); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
#endif
