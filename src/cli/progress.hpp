#pragma once

#include <chrono>
#include <string>

#include "gyre/train/callbacks.hpp"

namespace gyre {

/// Shows training's loss, speed and time left on standard error: as a bar on a terminal, else as a line now and then.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void add(const StepRecord& step);
  /// Makes room for another line.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::string describe(const StepRecord& step, Clock::time_point now, std::size_t bar_width) const;

  bool terminal_;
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

}  // namespace gyre
