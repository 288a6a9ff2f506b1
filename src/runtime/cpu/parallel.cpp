// The thread pool. Each part of a parallel region is offered to one worker, the same each time, so that its caches stay
// warm. The caller does the first part, and then takes back any that no worker has started. So a worker that is asleep,
// or has lost its core to another program, holds nothing up.
#include "runtime/cpu/parallel.hpp"

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "core/ops/denormals.hpp"

namespace gyre::cpu {
namespace {

/// A number that one thread waits on. Waking a thread takes tens of microseconds, far more than the gap between most
/// regions, so it polls for a while before it sleeps. It gives way to any other thread that wants the core.
class Signal {
 public:
  int value() const { return value_.load(std::memory_order_acquire); }

  void set(int value) {
    value_ = value;
    if (sleepers_ > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, 2, nullptr, nullptr, 0);
  }
  /// Wakes nobody.
  bool replace(int from, int to) { return value() == from && value_.compare_exchange_strong(from, to); }

  void wait_while(int unwanted) {
    using namespace std::chrono_literals;
    using Clock = std::chrono::steady_clock;
    if (value() != unwanted) return;
    for (const auto start = Clock::now(); value() == unwanted;) {
      const auto waited = Clock::now() - start;
      if (waited < 4us) continue;
      if (waited < 1ms) {
        std::this_thread::yield();
        continue;
      }
      ++sleepers_;
      syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, unwanted, nullptr, nullptr, 0);
      --sleepers_;
    }
  }

 private:
  std::atomic<int> value_ = 0;
  std::atomic<int> sleepers_ = 0;
};

class Pool;

/// The threads that the running code may use: `count` of the pool's, from `first`, which stands for its own.
struct Share {
  Pool* pool = nullptr;
  int first = 0;
  int count = 0;
};

struct Part {
  void (*work)(const void* context, int part) = nullptr;
  const void* context = nullptr;
  int number = 0;
  Share share;

  void run() const;
};

/// Outside any part it has no pool.
thread_local Share current_share;
thread_local HostThreads host_threads = nullptr;

void Part::run() const {
  const Share outer = std::exchange(current_share, share);
  work(context, number);
  current_share = outer;
}

/// On cache lines of its own, since processors fetch them in pairs.
class alignas(128) Worker {
 public:
  /// If the system allows no more threads, the worker has none, and all its parts are taken back.
  explicit Worker(bool starts_thread) {
    if (!starts_thread) return;
    // Signals are for the host program's threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    has_thread_ = pthread_create(&thread_, nullptr, start, this) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    dismiss();
    if (has_thread_) pthread_join(thread_, nullptr);
  }

  void offer(const Part& part) {
    part_ = part;
    state_.set(offered);
  }
  void take_back_and_run() {
    if (state_.replace(offered, idle)) part_.run();
  }
  void wait() { state_.wait_while(running); }
  void dismiss() { state_.set(dismissed); }

  /// Does the parts that are offered, until it is dismissed.
  void serve() {
    while (state_.value() != dismissed) {
      state_.wait_while(idle);
      if (!state_.replace(offered, running)) continue;
      part_.run();
      state_.set(idle);
    }
  }

 private:
  enum State : std::uint8_t { idle, offered, running, dismissed };

  static void* start(void* worker) {
    pthread_setname_np(pthread_self(), "gyre worker");
    const FlushDenormals flush;
    static_cast<Worker*>(worker)->serve();
    return nullptr;
  }

  Signal state_;
  Part part_;
  pthread_t thread_{};
  bool has_thread_ = false;
};

/// The workers of one of the host's threads. They only grow in number, and end with that thread.
class Pool {
 public:
  static Share of_this_thread(int threads) {
    const pthread_key_t slot = key();
    auto* pool = static_cast<Pool*>(pthread_getspecific(slot));
    if (pool == nullptr) {
      pool = new Pool;
      pthread_setspecific(slot, pool);
    }
    return pool->share(threads, /*starts_threads=*/true);
  }

  /// Calls `region` with a pool whose workers are the host's threads, for that long.
  template <class Region>
  static void on_host_threads(int threads, const Region& region) {
    Pool pool;
    const Share share = pool.share(threads, /*starts_threads=*/false);
    const auto work = [&](int thread) {
      if (thread > 0) return pool[thread].serve();
      region(share);
      for (const std::unique_ptr<Worker>& worker : pool.workers_) worker->dismiss();
    };
    host_threads(threads, [](const void* own, int thread) { (*static_cast<decltype(&work)>(own))(thread); }, &work);
  }

  /// Thread 0 is the host's own.
  Worker& operator[](int thread) { return *workers_[static_cast<std::size_t>(thread - 1)]; }

 private:
  Share share(int threads, bool starts_threads) {
    while (std::ssize(workers_) + 1 < threads) workers_.push_back(std::make_unique<Worker>(starts_threads));
    return {this, 0, threads};
  }

  static pthread_key_t key() {
    static const pthread_key_t made = [] {
      // A host that unloads this code, as it may a plug-in, would pull it from under the workers.
      Dl_info code{};
      if (dladdr(reinterpret_cast<const void*>(&key), &code) != 0)
        dlopen(code.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
      pthread_key_t slot{};
      pthread_key_create(&slot, [](void* pool) { delete static_cast<Pool*>(pool); });
      // A forked child has none of the workers' threads, and so starts anew.
      pthread_atfork(nullptr, nullptr, [] { pthread_setspecific(key(), nullptr); });
      return slot;
    }();
    return made;
  }

  std::vector<std::unique_ptr<Worker>> workers_;
};

void run_parts_on(Share share, int parts, int threads_each, void (*work)(const void* context, int part),
                  const void* context) {
  const auto part = [&](int number) {
    return Part{work, context, number, {share.pool, share.first + number * threads_each, threads_each}};
  };
  if (parts * threads_each > share.count) {
    for (int number = 0; number < parts; ++number) work(context, number);
    return;
  }
  const auto worker = [&](int number) -> Worker& { return (*share.pool)[share.first + number * threads_each]; };
  for (int number = 1; number < parts; ++number) worker(number).offer(part(number));
  part(0).run();
  // The last were offered their parts last, and are the likeliest not to have started.
  for (int number = parts - 1; number > 0; --number) worker(number).take_back_and_run();
  for (int number = 1; number < parts; ++number) worker(number).wait();
}

}  // namespace

void use_host_threads(HostThreads run) { host_threads = run; }

void run_parts(int parts, int threads_each, void (*work)(const void* context, int part), const void* context) {
  const auto region = [&](Share share) { run_parts_on(share, parts, threads_each, work, context); };
  if (current_share.pool != nullptr) return region(current_share);
  if (host_threads != nullptr) return Pool::on_host_threads(parts * threads_each, region);
  region(Pool::of_this_thread(parts * threads_each));
}

}  // namespace gyre::cpu
