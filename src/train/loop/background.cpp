#include "train/loop/background.hpp"

#include <utility>

namespace gyre {

Background::~Background() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    ending_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Background::start(std::function<void()> task) {
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  {
    const std::scoped_lock lock(mutex_);
    if (!failure_) tasks_.push_back(std::move(task));
  }
  changed_.notify_all();
}

void Background::wait() {
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return tasks_.empty(); });
  }
  check();
}

void Background::check() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Background::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return ending_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    std::function<void()> task = std::move(tasks_.front());
    lock.unlock();
    std::exception_ptr failure;
    try {
      task();
    } catch (...) {
      failure = std::current_exception();
    }
    task = nullptr;
    lock.lock();
    tasks_.pop_front();
    if (failure) tasks_.clear();
    failure_ = std::move(failure);
    changed_.notify_all();
  }
}

}  // namespace gyre
