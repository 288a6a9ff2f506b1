#pragma once

#include <cstdint>
#include <vector>

#include "gyre/core/signature.hpp"

// A kind of `Signature::details`, as those of details.hpp are.
namespace gyre {

/// When a series has rows. With neither `sessions` nor `months`, that is at every step.
struct CalendarRule {
  /// Rows from `first` to `last`, in seconds since Monday 00:00. They are a step apart; or a day, if a step is that
  /// long.
  struct Session {
    std::int64_t first = 0;
    std::int64_t last = 0;

    bool operator==(const Session&) const = default;
  };

  /// In order.
  std::vector<Session> sessions{};
  /// From one month with rows to the next.
  int months = 0;
  /// Which of a month's days have rows, counted from 1, or -1 for the last. If empty, the day of the row before.
  std::vector<int> days{};
  /// Those that are counted, from 0 for Monday; empty for all. So the third Friday is {3} and {4}.
  std::vector<int> weekdays{};

  bool operator==(const CalendarRule&) const = default;
};

/// The calendars of a table's series in training. A file that is too short to show its own takes one of them.
struct CalendarDetails {
  /// The commonest first. Empty for a table without times, and in a model that has only `only_weekdays`.
  std::vector<CalendarRule> rules{};

  static CalendarDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

}  // namespace gyre
