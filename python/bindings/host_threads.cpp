#include "host_threads.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include "core/ops/denormals.hpp"
#include "runtime/cpu/parallel.hpp"

namespace gyre::python {
namespace {

/// The entry points that GCC compiles `omp parallel` to, which LLVM's and Intel's runtimes have too.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int (*thread_count)() = nullptr;
};

OpenMp openmp;

void run_on_openmp(int parts, void (*work)(const void* context, int part), const void* context) {
  auto share = [&] {
    const FlushDenormals flush;
    for (int part = openmp.thread_number(); part < parts; part += openmp.thread_count()) work(context, part);
  };
  // With the host's own number of threads, as a team that changes its size ends and starts some.
  openmp.parallel([](void* data) { (*static_cast<decltype(share)*>(data))(); }, &share, 0, 0);
}

}  // namespace

bool find_openmp_of(const std::string& library) {
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [&]<class Entry>(Entry& entry, const char* name) {
    entry = reinterpret_cast<Entry>(dlsym(handle, name));
    return entry != nullptr;
  };
  OpenMp found;
  if (handle == nullptr || !find(found.parallel, "GOMP_parallel") || !find(found.thread_number, "omp_get_thread_num") ||
      !find(found.thread_count, "omp_get_num_threads"))
    return false;
  openmp = found;
  // In a forked child, GCC's runtime would wait for threads that are gone.
  pthread_atfork(nullptr, nullptr, [] { openmp = {}; });
  return true;
}

OnHostThreads::OnHostThreads() { cpu::use_host_threads(openmp.parallel != nullptr ? run_on_openmp : nullptr); }

OnHostThreads::~OnHostThreads() { cpu::use_host_threads(nullptr); }

}  // namespace gyre::python
