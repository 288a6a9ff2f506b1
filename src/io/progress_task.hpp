#pragma once

#include <cstdint>
#include <string>

// How slow work on files makes itself known, since the library never prints. Both classes act on their own thread.
namespace gyre {

/// While one lives, it hears of its thread's tasks.
class ProgressListener {
 public:
  ProgressListener();
  ProgressListener(const ProgressListener&) = delete;
  ProgressListener& operator=(const ProgressListener&) = delete;
  virtual ~ProgressListener();

  /// `share` runs from 0 to 1.
  virtual void on_progress(const std::string& task, double share) = 0;
  virtual void on_task_end() = 0;
  virtual void on_note(const std::string& text) = 0;

 private:
  ProgressListener* outer_;
};

/// Work on so many bytes, which lasts as long as this does.
class ProgressTask {
 public:
  ProgressTask(std::string title, std::uint64_t bytes);
  ProgressTask(const ProgressTask&) = delete;
  ProgressTask& operator=(const ProgressTask&) = delete;
  ~ProgressTask();

  /// Counts towards the innermost task, if there is one.
  static void advance(std::uint64_t bytes);
  static void note(const std::string& text);

 private:
  std::string title_;
  std::uint64_t total_;
  std::uint64_t done_ = 0;
  ProgressTask* outer_;
};

}  // namespace gyre
