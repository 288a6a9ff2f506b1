#include "train/experiments/side_by_side.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "io/memory_files.hpp"

namespace gyre {

bool run_side_by_side(std::size_t count, int threads, const Callbacks& callbacks,
                      const std::function<void(std::size_t, const Callbacks&)>& task) {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::function<void()>> messages;
  std::exception_ptr error;
  const std::size_t workers = std::min(count, static_cast<std::size_t>(threads));
  std::size_t working = workers;
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> stops = false;

  const auto relayed = [&](const std::function<void(const std::string&)>& receiver) {
    return [&](const std::string& text) {
      const std::scoped_lock lock(mutex);
      if (receiver) messages.emplace_back([&receiver, text] { receiver(text); });
    };
  };
  const auto guarded = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!error) error = std::current_exception();
      stops = true;
    }
  };
  const Callbacks own{.on_note = relayed(callbacks.on_note),
                      .on_warning = relayed(callbacks.on_warning),
                      .should_stop = [&] { return stops.load(); }};
  const auto work = [&, files = MemoryFiles::current()] {
    const MemoryFiles::Scope scope(files);
    for (std::size_t index = next++; index < count && !stops; index = next++) guarded([&] { task(index, own); });
    const std::scoped_lock lock(mutex);
    --working;
    changed.notify_one();
  };

  std::vector<std::jthread> pool;
  for (std::size_t i = 0; i < workers; ++i) pool.emplace_back(work);
  for (bool done = false; !done;) {
    std::unique_lock lock(mutex);
    done = changed.wait_for(lock, std::chrono::milliseconds(50), [&] { return working == 0; });
    const std::vector<std::function<void()>> due = std::exchange(messages, {});
    lock.unlock();
    guarded([&] {
      for (const std::function<void()>& deliver : due) deliver();
      if (callbacks.should_stop && callbacks.should_stop()) stops = true;
    });
  }
  if (error) std::rethrow_exception(error);
  return !stops;
}

}  // namespace gyre
