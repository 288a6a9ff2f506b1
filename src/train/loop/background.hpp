#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace gyre {

/// Runs tasks in order on a thread of its own, which starts with the first and sleeps between them. Once one throws,
/// the others are dropped until its exception has been passed on.
class Background {
 public:
  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  /// Lets the tasks finish.
  ~Background();

  void start(std::function<void()> task);
  /// Waits for all tasks, and throws what one threw.
  void wait();
  /// Throws what a task has thrown so far, without waiting.
  void check();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  /// The first is running.
  std::deque<std::function<void()>> tasks_;
  std::exception_ptr failure_;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace gyre
