#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "gyre/train/callbacks.hpp"
#include "io/progress_task.hpp"

namespace gyre {

/// Shows training's loss, speed and time left on standard error: as a bar on a terminal, else as a line now and then.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void add(const StepRecord& step);
  /// Makes room for another line.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::string describe(const StepRecord& step, Clock::time_point now, std::size_t bar_width) const;

  bool drawn_ = false;
  Clock::time_point shown_at_;

  /// Since the end of this process's first step, which also warms up.
  Clock::time_point start_;
  double epochs_at_start_ = -1;
  double targets_ = 0;
  /// A running mean.
  double loss_ = 0;
  double steps_ = 0;
};

/// Shows in the same way how far the reading of large data is, unless notes are hidden.
class TaskProgress final : public ProgressListener {
 public:
  void on_progress(const std::string& task, double share) override;
  void on_task_end() override;
  void on_note(const std::string& text) override;

 private:
  using Clock = std::chrono::steady_clock;

  /// Empty between tasks.
  std::optional<Clock::time_point> start_;
  Clock::time_point shown_at_;
  bool drawn_ = false;
};

}  // namespace gyre
