#include "io/progress_task.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

thread_local ProgressListener* present_listener = nullptr;
thread_local ProgressTask* present_task = nullptr;

}  // namespace

ProgressListener::ProgressListener() : outer_(std::exchange(present_listener, this)) {}

ProgressListener::~ProgressListener() { present_listener = outer_; }

ProgressTask::ProgressTask(std::string title, std::uint64_t bytes)
    : title_(std::move(title)), total_(std::max<std::uint64_t>(bytes, 1)), outer_(std::exchange(present_task, this)) {}

ProgressTask::~ProgressTask() {
  present_task = outer_;
  if (present_listener != nullptr) present_listener->on_task_end();
}

void ProgressTask::advance(std::uint64_t bytes) {
  if (present_task == nullptr || present_listener == nullptr) return;
  ProgressTask& task = *present_task;
  task.done_ = std::min(task.done_ + bytes, task.total_);
  present_listener->on_progress(task.title_, static_cast<double>(task.done_) / static_cast<double>(task.total_));
}

void ProgressTask::note(const std::string& text) {
  if (present_listener != nullptr) present_listener->on_note(text);
}

}  // namespace gyre
