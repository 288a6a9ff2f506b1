#include "cli/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <utility>

#include "cli/host.hpp"
#include "cli/log.hpp"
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

bool on_terminal() { return ::isatty(STDERR_FILENO) != 0; }

bool is_due(std::chrono::steady_clock::duration since_shown) {
  return since_shown >= (on_terminal() || CommandHost::current() != nullptr ? 100ms : 10s);
}

/// Such as "[##....] 33%", with no bar if the width is 0.
std::string bar_text(double share, std::size_t width) {
  std::string bar(static_cast<std::size_t>(share * static_cast<double>(width)), '#');
  bar.resize(width, '.');
  return message(bar.empty() ? "" : '[' + bar + "] ", static_cast<int>(100 * share), '%');
}

/// `describe` is given the width of the bar. Returns whether the line is to be erased before another is written.
bool draw(const std::function<std::string(std::size_t)>& describe) {
  if (const CommandHost* host = CommandHost::current()) {
    host->on_progress(describe(15));
    return false;
  }
  if (!on_terminal()) {
    std::fputs((describe(0) + '\n').c_str(), stderr);
    return false;
  }
  // A line that wraps could not be drawn over.
  const std::size_t room = terminal_columns() - 1;
  const std::size_t bar_width = std::min<std::size_t>(30, room - std::min(room, describe(0).size() + 3));
  std::fputs(message('\r', describe(bar_width).substr(0, room), "\x1b[K").c_str(), stderr);
  return true;
}

void erase_line(bool& drawn) {
  if (std::exchange(drawn, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace

void Progress::add(const StepRecord& step) {
  if (const CommandHost* host = CommandHost::current()) host->callbacks.on_step(step);
  const Clock::time_point now = Clock::now();
  if (!step.skipped) loss_ += (step.loss - loss_) / std::min(++steps_, steps_in_mean);
  if (epochs_at_start_ < 0) {
    epochs_at_start_ = step.epochs_done;
    start_ = shown_at_ = now;
    return;
  }
  targets_ += step.targets;
  if (!is_due(now - shown_at_)) return;
  shown_at_ = now;
  drawn_ = draw([&](std::size_t bar_width) { return describe(step, now, bar_width); });
}

void Progress::clear() { erase_line(drawn_); }

std::string Progress::describe(const StepRecord& step, Clock::time_point now, std::size_t bar_width) const {
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const double epochs_left = static_cast<double>(step.epochs) - step.epochs_done;
  const double seconds_left = seconds * epochs_left / (step.epochs_done - epochs_at_start_);
  const double of_epoch = step.epochs_done - static_cast<double>(step.epoch - 1);
  return message("epoch ", step.epoch, '/', step.epochs, ' ', bar_text(of_epoch, bar_width), "  loss ",
                 score_text(loss_), "  ", grouped(std::llround(targets_ / seconds)), " targets/s  ",
                 duration_text(std::min(seconds_left, step.seconds_left.value_or(seconds_left))), " left");
}

void TaskProgress::on_progress(const std::string& task, double share) {
  const Clock::time_point now = Clock::now();
  if (!start_) start_ = shown_at_ = now;
  if (share == 0 || !is_due(now - shown_at_) || !CommandLog::get().shows_notes()) return;
  shown_at_ = now;
  const double seconds_left = std::chrono::duration<double>(now - *start_).count() * (1 - share) / share;
  drawn_ = draw([&](std::size_t bar_width) {
    return message(task, ' ', bar_text(share, bar_width), "  ", duration_text(seconds_left), " left");
  });
}

void TaskProgress::on_task_end() {
  erase_line(drawn_);
  start_.reset();
}

void TaskProgress::on_note(const std::string& text) {
  erase_line(drawn_);
  CommandLog::get().note(text);
}

}  // namespace gyre
