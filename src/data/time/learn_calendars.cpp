// A calendar is learned by trial. Counting the rows by weekday, time of day and day of the month gives a few rules, and
// each is scored by its misses: the rows that do not come when it says, given the row before.
//
// Rows that are merely missing can leave some hour of the week empty too. So a rule that closes days or hours must
// explain a good share of the misses of the simpler one.

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "data/time/calendar.hpp"
#include "data/time/days.hpp"

namespace gyre {
namespace {

using Timelines = std::span<const Timeline>;
using Counts = std::map<std::int64_t, std::int64_t>;

constexpr double mean_month_seconds = 365.2425 / 12 * day_seconds;
constexpr std::int64_t whole_day = 86400;
/// These keep a model's file small, and the search short.
constexpr std::size_t most_sessions = 400, most_shared_calendars = 16;

std::int64_t misses_of(const Calendar& calendar, Timelines series) {
  std::int64_t misses = 0;
  for (const Timeline& line : series) {
    for (std::size_t row = 1; row < line.times.size(); ++row)
      misses += calendar.is_on_time(line[row - 1], line[row]) ? 0 : 1;
  }
  return misses;
}

int day_of_month(double local) {
  return static_cast<int>(static_cast<unsigned>(date::year_month_day(day_of(local)).day()));
}

/// The count of a key, as the middle row sees it.
std::int64_t typical_count(const Counts& counts) {
  std::vector<std::int64_t> sorted;
  for (const auto& [key, count] : counts) sorted.push_back(count);
  std::ranges::sort(sorted);
  std::int64_t rows = std::reduce(sorted.begin(), sorted.end()) / 2;
  return *std::ranges::find_if(sorted, [&](std::int64_t count) { return (rows -= count) < 0; });
}

/// Without the rare ones, such as a Saturday that was worked once.
std::vector<std::int64_t> usual_keys(const Counts& counts) {
  const std::int64_t typical = typical_count(counts);
  std::vector<std::int64_t> keys;
  for (const auto& [key, count] : counts) {
    if (4 * count > typical) keys.push_back(key);
  }
  return keys;
}

class RuleSearch {
 public:
  RuleSearch(Timelines series, double step) : series_(series), step_(step) {
    for (const Timeline& line : series) {
      rows_ += std::ssize(line.times);
      if (!line.times.empty()) longest_ = std::max(longest_, line.times.back() - line.times.front());
    }
  }

  CalendarRule run() {
    misses_ = misses_of(Calendar(step_), series_);
    const double months = std::round(step_ / mean_month_seconds);
    if (months > 0 && std::abs(step_ - months * mean_month_seconds) < 7 * day_seconds) {
      try_months(static_cast<int>(months));
    } else if (misses_ >= 2 && step_ >= 1 && step_ == std::floor(step_)) {
      if (step_ <= 7 * day_seconds) try_weeks();
      if (step_ >= 5 * day_seconds) try_days_of_month();
    }
    return best_;
  }

 private:
  template <class Key>
  Counts count_by(const Key& key) const {
    Counts counts;
    for (const Timeline& line : series_) {
      for (std::size_t row = 0; row < line.times.size(); ++row) ++counts[key(line[row].local())];
    }
    return counts;
  }

  /// Takes the rule if it explains two misses and this share of them.
  void consider(const CalendarRule& rule, double share) {
    const std::int64_t misses = misses_of(Calendar(step_, rule), series_);
    if (misses_ - misses < 2 || static_cast<double>(misses_ - misses) < share * static_cast<double>(misses_)) return;
    best_ = rule;
    misses_ = misses;
  }

  void consider_times_of_week(const std::vector<std::int64_t>& times, double share) {
    const auto unit = Calendar::goes_by_days(step_) ? whole_day : static_cast<std::int64_t>(step_);
    CalendarRule rule;
    for (const std::int64_t time : times) {
      if (rule.sessions.empty() || rule.sessions.back().last + unit != time) rule.sessions.push_back({time, time});
      rule.sessions.back().last = time;
    }
    if (rule.sessions.size() <= most_sessions) consider(rule, share);
  }

  void try_weeks() {
    constexpr double third = 1.0 / 3;
    const bool shows_week = longest_ > 14 * day_seconds;
    const bool by_days = Calendar::goes_by_days(step_);
    if (longest_ <= (by_days ? 14 : 2) * day_seconds) return;
    const auto second_of_week = [](double local) { return static_cast<std::int64_t>(Calendar::time_of_week(local)); };
    const Counts of_days = count_by([&](double local) { return second_of_week(local) / whole_day * whole_day; });
    if (by_days) {
      // After eight weeks, no weekday is empty by chance.
      const bool is_sure = typical_count(of_days) >= 8 && longest_ >= 56 * day_seconds && step_ == day_seconds;
      return consider_times_of_week(usual_keys(of_days), is_sure ? 0 : third);
    }
    const std::vector<std::int64_t> days = usual_keys(of_days);
    const std::vector<std::int64_t> hours =
        usual_keys(count_by([&](double local) { return second_of_week(local) % whole_day; }));
    std::vector<std::int64_t> times;
    for (std::int64_t day = 0; day < 7 * whole_day; day += whole_day) {
      if (shows_week && std::ranges::count(days, day) == 0) continue;
      for (const std::int64_t hour : hours) times.push_back(day + hour);
    }
    consider_times_of_week(times, third);
    // The hours may differ from day to day.
    if (shows_week && misses_ >= 2) consider_times_of_week(usual_keys(count_by(second_of_week)), third);
  }

  /// Such as the 1st and the 15th, or the 15th and the last.
  void try_days_of_month() {
    for (const bool names_last : {true, false}) {
      const std::vector<std::int64_t> days = usual_keys(count_by([&](double local) {
        return names_last && day_of_month(local + day_seconds) == 1 ? -1 : day_of_month(local);
      }));
      if (days.size() >= 2 && days.size() <= 6) consider({.months = 1, .days = {days.begin(), days.end()}}, 0.5);
    }
  }

  /// Rules for a row in every month, or quarter or year. The first of those with the fewest misses wins, so the
  /// likelier ones come first: 30 March and 30 April are followed by 30 May.
  void try_months(int months) {
    const auto commonest = [&](const auto& key) {
      const Counts counts = count_by(key);
      return static_cast<int>(std::ranges::max_element(counts, {}, &Counts::value_type::second)->first);
    };
    const int weekday = commonest([](double local) { return weekday_of(day_of(local)); });
    const int week = commonest([](double local) { return (day_of_month(local) + 6) / 7; });
    const std::vector<int> working_days{0, 1, 2, 3, 4};
    std::vector<CalendarRule> rules{{.months = months, .days = {-1}},
                                    {.months = months, .days = {commonest(day_of_month)}},
                                    {.months = months, .days = {-1}, .weekdays = working_days},
                                    {.months = months, .days = {1}, .weekdays = working_days},
                                    {},
                                    {.months = months, .days = {week}, .weekdays = {weekday}},
                                    {.months = months, .days = {-1}, .weekdays = {weekday}},
                                    {.months = months}};
    const bool is_near = std::abs(step_ - months * mean_month_seconds) < 2 * day_seconds;
    std::int64_t fewest = rows_;
    for (const CalendarRule& rule : rules) {
      const std::int64_t misses = misses_of(Calendar(step_, rule), series_);
      if (misses >= fewest || !holds(rule, misses)) continue;
      best_ = rule;
      fewest = misses;
      if (misses == 0) return;
    }
    if (fewest == rows_ && is_near) best_ = rules.back();
  }

  /// Whether most rows lie on the day that a monthly rule names; or, if it names none, come on time.
  bool holds(const CalendarRule& rule, std::int64_t misses) const {
    if (rule.days.empty()) return 2 * misses < rows_ - std::ssize(series_);
    Counts counts = count_by([&](double local) {
      return Calendar::day_in_month(local, rule.days[0], rule.weekdays) == seconds_of(day_of(local)) ? 1 : 0;
    });
    return 3 * counts[1] >= 2 * rows_;
  }

  Timelines series_;
  double step_;
  std::int64_t rows_ = 0;
  /// The most time that one series spans.
  double longest_ = 0;
  CalendarRule best_;
  std::int64_t misses_ = 0;
};

}  // namespace

LearnedCalendars learn_calendars(std::span<const Timeline> series, double step, std::vector<CalendarRule> known) {
  const bool is_alone = known.empty() && series.size() == 1;
  if (known.empty()) known.push_back(RuleSearch(series, step).run());
  std::vector<Calendar> all;
  for (CalendarRule& rule : known) all.emplace_back(step, std::move(rule));
  if (is_alone) return {all, {0}};

  // The shared calendar with the fewest misses, and their number.
  const auto best_for = [&](Timelines one) {
    std::pair<std::size_t, std::int64_t> best{0, misses_of(all[0], one)};
    for (std::size_t i = 1; best.second > 0 && i < std::min(all.size(), most_shared_calendars); ++i) {
      if (const std::int64_t misses = misses_of(all[i], one); misses < best.second) best = {i, misses};
    }
    return best;
  };
  std::vector<std::optional<std::size_t>> own(series.size());
  for (std::size_t i = 0; i < series.size(); ++i) {
    const Timelines one = series.subspan(i, 1);
    const auto [position, shared_misses] = best_for(one);
    if (shared_misses == 0) own[i] = position;
    if (shared_misses == 0) continue;
    const Calendar calendar(step, RuleSearch(one, step).run());
    // Among many series with rows missing, some would seem to have a week of their own by chance.
    const std::int64_t misses = misses_of(calendar, one);
    if (misses > 0 && (shared_misses - misses < 3 || 3 * misses > shared_misses)) continue;
    own[i] = std::ranges::find(all, calendar.rule(), &Calendar::rule) - all.begin();
    if (own[i] == all.size()) all.push_back(calendar);
  }

  LearnedCalendars result;
  std::vector<std::int64_t> rows(all.size());
  for (std::size_t i = 0; i < series.size(); ++i) {
    result.of_series.push_back(own[i] ? *own[i] : best_for(series.subspan(i, 1)).first);
    rows[result.of_series.back()] += std::ssize(series[i].times);
  }
  std::vector<std::size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return -rows[i]; });
  std::vector<std::size_t> new_position(all.size());
  for (const std::size_t i : order) {
    new_position[i] = result.calendars.size();
    if (rows[i] > 0) result.calendars.push_back(all[i]);
  }
  for (std::size_t& position : result.of_series) position = new_position[position];
  return result;
}

}  // namespace gyre
