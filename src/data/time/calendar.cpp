#include "data/time/calendar.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/messages/message.hpp"
#include "data/time/days.hpp"
#include "data/time/pattern.hpp"

namespace gyre {
namespace {

constexpr double week_seconds = 7 * day_seconds;

double midnight_of(double local) { return seconds_of(day_of(local)); }

/// The first day of the month that is so many later.
double month_after(double local, std::int64_t months) {
  // The date library's years end at 32767.
  constexpr std::int64_t most_months = 250'000;
  const date::year_month_day day = day_of(local);
  return seconds_of((day.year() / day.month() + date::months(static_cast<int>(std::min(months, most_months)))) / 1);
}

std::string duration_in_words(double seconds) {
  using Unit = std::pair<double, const char*>;
  for (const auto& [size, name] : {Unit{week_seconds, "week"}, {day_seconds, "day"}, {3600, "hour"}, {60, "minute"}}) {
    if (std::fmod(seconds, size) == 0) return seconds == size ? name : message(seconds / size, ' ', name, 's');
  }
  return seconds == 1 ? "second" : message(seconds, " seconds");
}

std::string in_a_list(const std::vector<std::string_view>& names) {
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i)
    text += message(i == 0 ? "" : i + 1 < names.size() ? ", " : " and ", names[i]);
  return text;
}

}  // namespace

double Calendar::day_in_month(double in_month, int position, const std::vector<int>& weekdays) {
  const double first = month_after(in_month, 0);
  const int days = static_cast<int>((month_after(in_month, 1) - first) / day_seconds);
  // A position past the month's end is its last day too.
  int found = position > 0 ? std::min(position, days) - 1 : days - 1;
  for (int day = 0; !weekdays.empty() && day < days && position != 0; ++day) {
    if (std::ranges::count(weekdays, weekday_of(day_of(first + day * day_seconds))) == 0) continue;
    found = day;
    --position;
  }
  return first + found * day_seconds;
}

double Calendar::time_of_week(double local) {
  return local - midnight_of(local) + day_seconds * weekday_of(day_of(local));
}

CalendarRule Calendar::monday_to_friday() { return {.sessions = {{0, 4 * static_cast<std::int64_t>(day_seconds)}}}; }

double Calendar::next_in_sessions(double local) const {
  const double time_of_day = goes_by_days(step_) ? local - midnight_of(local) : 0;
  const double now = time_of_week(local - time_of_day);
  // The first row from a time of the week on, which may be in the next week.
  const auto first_from = [&](double time) {
    const double weeks = std::floor(time / week_seconds) * week_seconds;
    const auto session = std::ranges::lower_bound(rule_.sessions, time - weeks, {},
                                                  [](const auto& each) { return static_cast<double>(each.last); });
    if (session == rule_.sessions.end()) return weeks + week_seconds + static_cast<double>(rule_.sessions[0].first);
    const double first = weeks + static_cast<double>(session->first);
    return first + std::max(std::ceil((time - first) / unit()), 0.0) * unit();
  };
  // A row that is out of its place, as on the Thursday before Good Friday, stands for the nearest one.
  return local - now + first_from(now + (first_from(now) == now ? std::min(unit(), 1.0) : step_) / 2);
}

double Calendar::next_in_months(double local) const {
  const double today = midnight_of(local);
  std::vector<double> days;
  for (const int months : {0, 1, 2}) {
    for (const int position : rule_.days) days.push_back(day_in_month(month_after(local, months), position, {}));
  }
  std::ranges::sort(days);
  const double from = std::ranges::count(days, today) > 0 ? today : today + step_ / 2;
  return *std::upper_bound(days.begin(), days.end() - 1, from) + local - today;
}

double Calendar::months_later(double local, std::int64_t steps) const {
  const double today = midnight_of(local);
  std::int64_t months = rule_.months * steps;
  int position = 0;
  if (rule_.days.empty()) {
    const bool is_last = month_after(local, 1) == today + day_seconds;
    position = is_last ? -1 : 1 + static_cast<int>((today - month_after(local, 0)) / day_seconds);
  } else {
    position = rule_.days[0];
    // A row on 31 January may be that of 1 February.
    months += std::lround((today - day_in_month(local, position, rule_.weekdays)) / (31 * day_seconds));
  }
  return day_in_month(month_after(local, months), position, rule_.weekdays) + local - today;
}

Moment Calendar::after(Moment moment, std::int64_t steps) const {
  if (rule_.sessions.empty() && rule_.months == 0)
    return {moment.time + static_cast<double>(steps) * step_, moment.offset};
  double local = moment.local();
  if (rule_.months > 0 && rule_.days.size() <= 1) {
    if (steps > 0) local = months_later(local, steps);
  } else {
    for (; steps > 0; --steps) local = rule_.months > 0 ? next_in_months(local) : next_in_sessions(local);
  }
  return {local - moment.offset, moment.offset};
}

double Calendar::interval(Moment moment, Moment next) {
  const double by_clock = next.local() - moment.local();
  return by_clock >= 3 * 3600 && next.time - moment.time >= 2 * 3600 ? by_clock : next.time - moment.time;
}

double Calendar::delay(Moment moment, Moment next) const {
  return interval(moment, next) - (after(moment, 1).time - moment.time);
}

bool Calendar::is_on_time(Moment moment, Moment next) const {
  return std::abs(delay(moment, next)) <= (goes_by_days(step_) ? day_seconds / 2 : step_ / 100);
}

bool Calendar::is_gap(Moment moment, Moment next) const {
  const double late = delay(moment, next);
  if (late <= 0) return false;
  if (rule_.sessions.empty() && rule_.months == 0) return late > step_ / 2;
  return late > (after(moment, 2).time - after(moment, 1).time) / 2;
}

std::vector<std::optional<double>> Calendar::openings() const {
  std::vector<std::optional<double>> result(7);
  for (const CalendarRule::Session& session : rule_.sessions) {
    for (auto time = static_cast<double>(session.first); time <= static_cast<double>(session.last);) {
      const double day = std::floor(time / day_seconds);
      std::optional<double>& opening = result[static_cast<std::size_t>(day)];
      if (!opening) opening = time - day * day_seconds;
      time += std::ceil(((day + 1) * day_seconds - time) / unit()) * unit();
    }
  }
  return result;
}

std::optional<std::int64_t> Calendar::days_off(Moment moment, Moment next) const {
  const std::vector<std::optional<double>> open = openings();
  const std::int64_t working_days = 7 - std::count(open.begin(), open.end(), std::nullopt);
  const date::sys_days from = day_of(moment.local());
  const date::sys_days to = day_of(next.local());
  if (working_days < 4 || working_days == 7 || from >= to) return {};
  if (!goes_by_days(step_) && open[weekday_of(to)] != next.local() - seconds_of(to)) return {};
  const std::int64_t between = (to - from).count() - 1;
  std::int64_t count = between / 7 * working_days;
  for (int day = 1; day <= between % 7; ++day) count += open[(weekday_of(from) + day) % 7] ? 1 : 0;
  return count;
}

std::string Calendar::describe() const {
  if (rule_.days.size() > 1) return message(rule_.days.size(), " times a month");
  if (rule_.months > 0 && rule_.months % 12 == 0)
    return rule_.months == 12 ? "every year" : message("every ", rule_.months / 12, " years");
  if (rule_.months > 0) return rule_.months == 1 ? "every month" : message("every ", rule_.months, " months");
  if (rule_.sessions.empty()) return "every " + duration_in_words(step_);
  const std::vector<std::optional<double>> open = openings();
  std::array<std::vector<std::string_view>, 2> closed_and_open;
  for (std::size_t day = 0; day < open.size(); ++day) closed_and_open[open[day] ? 1 : 0].push_back(weekday_names[day]);
  const auto& [closed, working] = closed_and_open;
  std::string days = closed.empty()      ? "every day"
                     : closed.size() < 4 ? "every day but " + in_a_list(closed)
                                         : "every " + in_a_list(working);
  if (goes_by_days(step_)) return days;
  std::int64_t rows = 0;
  for (const auto& session : rule_.sessions)
    rows += 1 + std::llround(static_cast<double>(session.last - session.first) / step_);
  return message(std::llround(static_cast<double>(rows) / static_cast<double>(working.size())), " times ", days);
}

}  // namespace gyre
