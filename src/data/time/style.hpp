#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "data/time/times.hpp"

namespace gyre {

class Archive;

/// How a file writes its times, so that others can be written alike.
class TimeStyle {
 public:
  /// Learns from a cell of the file.
  void note(std::string_view cell, int offset);

  /// A time that the file's way would cut short, or any if no cell was noted, is written as in ISO 8601.
  std::string text(Moment moment) const;

  Time::Kind kind = Time::Kind::number;
  /// A value of "time_format" that reads all the cells.
  std::string format = "auto";
  /// Whether ISO 8601 is to show the time of day at midnight too.
  bool shows_midnight = false;

 private:
  friend void transfer(Archive& archive, TimeStyle& style);

  /// Empty if that is not possible.
  std::string like_the_file(Moment moment) const;
  std::string without_leading_zeros(std::string_view text) const;

  /// For each offset, the longest cell: it has the most parts, and a month's name in full if any has.
  std::map<int, std::string> samples_;
  /// Bit i says that a cell's i-th number had one digit; or that it had two, of which the first was 0.
  std::uint32_t unpadded_ = 0;
  std::uint32_t padded_ = 0;
};

}  // namespace gyre
