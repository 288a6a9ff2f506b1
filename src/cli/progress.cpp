#include "cli/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "core/messages/message.hpp"
#include "train/report/wording.hpp"

namespace gyre {
namespace {

using namespace std::chrono_literals;

constexpr double steps_in_mean = 20;

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress() : terminal_(::isatty(STDERR_FILENO) != 0) {}

void Progress::add(const StepRecord& step) {
  const Clock::time_point now = Clock::now();
  if (!step.skipped) loss_ += (step.loss - loss_) / std::min(++steps_, steps_in_mean);
  if (epochs_at_start_ < 0) {
    epochs_at_start_ = step.epochs_done;
    start_ = shown_at_ = now;
    return;
  }
  targets_ += step.targets;
  if (now - shown_at_ < (terminal_ ? 100ms : 10s)) return;
  shown_at_ = now;
  if (!terminal_) {
    std::fputs((describe(step, now, 0) + '\n').c_str(), stderr);
    return;
  }
  // A line that wraps could not be drawn over.
  const std::size_t room = terminal_columns() - 1;
  const std::size_t bar_width = std::min<std::size_t>(30, room - std::min(room, describe(step, now, 0).size() + 3));
  std::fputs(message('\r', describe(step, now, bar_width).substr(0, room), "\x1b[K").c_str(), stderr);
  drawn_ = true;
}

void Progress::clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

std::string Progress::describe(const StepRecord& step, Clock::time_point now, std::size_t bar_width) const {
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const double epochs_left = static_cast<double>(step.epochs) - step.epochs_done;
  const double seconds_left = seconds * epochs_left / (step.epochs_done - epochs_at_start_);
  const double of_epoch = step.epochs_done - static_cast<double>(step.epoch - 1);
  std::string bar(static_cast<std::size_t>(of_epoch * static_cast<double>(bar_width)), '#');
  bar.resize(bar_width, '.');
  return message("epoch ", step.epoch, '/', step.epochs, ' ', bar.empty() ? "" : '[' + bar + "] ",
                 static_cast<int>(100 * of_epoch), "%  loss ", score_text(loss_), "  ",
                 grouped(std::llround(targets_ / seconds)), " targets/s  ",
                 duration_text(std::min(seconds_left, step.seconds_left.value_or(seconds_left))), " left");
}

}  // namespace gyre
