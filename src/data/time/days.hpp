#pragma once

#include <date/date.h>

#include <cmath>

#include "data/time/times.hpp"

// Between seconds since 1970 and the days of the date library.
namespace gyre {

inline date::sys_days day_of(double time) {
  return date::sys_days(date::days(static_cast<int>(std::floor(time / day_seconds))));
}

inline double seconds_of(date::sys_days day) { return day_seconds * day.time_since_epoch().count(); }

/// From 0 for Monday.
inline int weekday_of(date::sys_days day) { return static_cast<int>(date::weekday(day).iso_encoding()) - 1; }

}  // namespace gyre
