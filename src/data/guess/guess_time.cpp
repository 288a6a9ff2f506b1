// Finds the columns that put a table's rows in order. To take the rows as they come would learn a file backwards if its
// newest row is first, so a column that only looks like the time is asked about.

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/guess/roles.hpp"
#include "data/time/times.hpp"

namespace gyre {
namespace {

const Choice without_time{{{"time", Json()}}, "the rows are in order, the oldest first"};

bool names_time(const ColumnSurvey& column) {
  return column.is_named({"date", "ds", "datetime", "time", "timestamp", "t", "step", "timestep", "time_step",
                          "time_idx", "cycle", "seconds"});
}

/// A column of dates with many blanks holds events, and not the rows' times.
bool may_be_time(const ColumnSurvey& column) { return column.missing < 3 && column.different > 1; }

bool holds_dates(const ColumnSurvey& column) {
  const bool is_compact = column.is_numeric() && column.compact_dates == column.numbers && column.different > 2;
  return may_be_time(column) && (column.is_mostly(column.dates) || is_compact);
}

/// Whether its numbers nearly always go one way, but for the start of each series.
bool is_in_order(const ColumnSurvey& column) {
  return column.is_numeric() && 4 * std::min(column.rises, column.falls) <= column.rises + column.falls;
}

/// The values of "time_format", other than "auto", under which its cells may be times.
std::vector<std::string> likely_formats(const ColumnSurvey& column) {
  std::size_t most = column.is_numeric() ? column.numbers : 1;
  for (const ColumnSurvey::Reading& reading : column.readings) most = std::max(most, reading.cells);
  std::vector<std::string> formats;
  for (const ColumnSurvey::Reading& reading : column.readings) {
    // If a pattern makes a year of each step, it has taken the days for years.
    const bool is_near = reading.format.find("%y") == std::string::npos || 2 * reading.short_changes > reading.changes;
    if (reading.cells == most && is_near) formats.push_back(reading.format);
  }
  return formats;
}

class TimeGuess {
 public:
  explicit TimeGuess(Roles& roles) : roles_(roles) {}

  void run() {
    if (roles_.is_given("time")) {
      roles_.time = roles_.take_given("time");
    } else if (take_dates()) {
      take_clock();
    } else if (!take_parts() && !take_numbers() && !add(is_clock)) {
      refuse_what_is_like_time();
    }
    if (roles_.time.empty()) return;
    roles_.draft.set({"time", name_or_names(roles_.time), "puts the rows in order"});
    if (!roles_.is_given("time_format")) settle_format();
  }

 private:
  static bool is_clock(const ColumnSurvey& column) { return column.is_mostly(column.clock_times); }

  template <class Fits>
  bool add(const Fits& fits) {
    return roles_.assign_first(fits, roles_.time);
  }
  bool add_named(std::initializer_list<std::string_view> names) {
    return add([&](const ColumnSurvey& column) { return column.is_named(names) && column.missing < 3; });
  }

  [[noreturn]] void ask_which(const Columns& candidates, const std::string& question) const {
    std::vector<Choice> choices;
    for (const ColumnSurvey* column : candidates)
      choices.push_back({{{"time", column->name}}, "such as " + in_quotes(column->first_cell)});
    choices.push_back(without_time);
    ask(roles_.survey.path, question, choices);
  }

  bool take_dates() {
    // A time of day such as 01.02.03 reads as a date too.
    Columns found = roles_.free_where(holds_dates);
    if (found.size() > 1) std::erase_if(found, [](const ColumnSurvey* column) { return is_dotted_clock(*column); });
    Columns named = found;
    std::erase_if(named, [](const ColumnSurvey* column) { return !names_time(*column); });
    if (found.size() > 1 && named.size() != 1) ask_which(found, "several columns hold dates");
    if (!found.empty()) roles_.assign(found.size() == 1 ? found : named, roles_.time);
    return !found.empty();
  }

  static bool is_dotted_clock(const ColumnSurvey& column) {
    return column.is_named({"time", "clock", "hour"}) && column.first_cell.find('.') != std::string::npos &&
           parse_time("2000-01-01 " + column.first_cell, "auto");
  }

  /// What follows a date that has no time of day.
  void take_clock() {
    if (roles_.time[0]->first_cell.find(':') != std::string::npos) return;
    const auto is_hour = [](const ColumnSurvey& column) {
      return column.has_word({"hour", "hr", "hh"}) && column.is_whole() && column.least >= 0 && column.greatest <= 24;
    };
    // Where each day has one row, a time of day is rather something that was measured, such as that of sunrise.
    const bool repeats = roles_.time[0]->different < roles_.survey.rows();
    const auto is_time_of_day = [&](const ColumnSurvey& column) {
      return (is_clock(column) || is_dotted_clock(column)) && column.missing < 3 &&
             (repeats || column.is_named({"time"}));
    };
    if (add(is_time_of_day) || !repeats || !add(is_hour)) return;
    if (add_named({"minute", "min", "mm"})) add_named({"second", "sec", "ss"});
  }

  /// A column for the year, and then one for each smaller unit.
  bool take_parts() {
    if (!add([](const ColumnSurvey& column) { return column.is_named({"year", "yr"}) && column.is_numeric(); }))
      return false;
    if (add_named({"month", "mnth", "mo"})) {
      if (add_named({"day", "dy"}) && (add_named({"hour", "hr"}) || add(is_clock)) && add_named({"minute", "min"}))
        add_named({"second", "sec"});
    } else if (add_named({"quarter", "qtr"})) {
      format_of_parts_ = "%Y %q";
    } else if (add_named({"week"})) {
      format_of_parts_ = "%G %V";
    } else if (add_named({"doy", "dayofyear", "day_of_year"})) {
      format_of_parts_ = "%Y %j";
    }
    if (!roles_.time.back()->is_numeric()) format_of_parts_.clear();
    return true;
  }

  bool take_numbers() {
    const Columns named = roles_.free_where(
        [](const ColumnSurvey& column) { return names_time(column) && column.is_numeric() && may_be_time(column); });
    // It may be a duration that was measured.
    if (!named.empty() && named[0]->is_named({"time", "seconds"}) && !is_in_order(*named[0]))
      ask_which(named, message("the rows are not in the order of ", in_quotes(named[0]->name), "; is it their time?"));
    const auto is_unit_of_time = [&](const ColumnSurvey& column) {
      const bool is_named = column.has_word({"date", "time", "timestamp", "year", "month", "week", "day", "period"});
      // One that starts again and again is the place in a cycle, unless it does so for each series.
      const bool goes_on = column.rises == 0 || column.falls == 0 || !roles_.free_where(names_series).empty() ||
                           roles_.is_given("series");
      return is_named && may_be_time(column) && is_in_order(column) && goes_on;
    };
    // Such as years under any name. A plain count of the rows says nothing that their order does not.
    const auto is_even_first_column = [&](const ColumnSurvey& column) {
      return &column == roles_.all[0] && roles_.free.size() > 1 && column.different > 3 &&
             column.even_steps + 1 == roles_.survey.rows() && !roles_.counts_rows(column);
    };
    return add([&](const ColumnSurvey& column) { return !named.empty() && &column == named[0]; }) ||
           add(is_unit_of_time) || add(is_even_first_column);
  }

  void refuse_what_is_like_time() const {
    for (const ColumnSurvey* column : roles_.free) {
      const bool is_named = names_time(*column) || names_part_of_time(*column) || column->has_word({"date"});
      const bool has_digits = column->first_text.find_first_of("0123456789") != std::string::npos;
      // Dates in another language are named and all differ, while the names of weekdays or months come again.
      const bool is_like = column->is_mostly(column->like_times + column->dates) ||
                           (is_named && !column->is_numeric() && has_digits && column->different > 12);
      if (!is_like || column->different < 2 || 2 * column->missing > column->present) continue;
      ask(roles_.survey.path,
          message(in_quotes(column->name), " looks like the time, but ",
                  column->missing >= 3 ? message(column->missing, " of its cells are empty")
                                       : in_quotes(column->first_text) + " cannot be read as one"),
          {{{{"time", column->name}, {"time_format", "PATTERN"}}, "with codes such as %Y, %m and %d"}, without_time});
    }
  }

  void settle_format() {
    const ColumnSurvey& first = *roles_.time[0];
    if (!format_of_parts_.empty()) return roles_.draft.set({"time_format", format_of_parts_, "its columns, in order"});
    std::vector<std::string> formats = likely_formats(first);
    if (!first.is_numeric() && !first.is_mostly(first.unclear_dates)) return;
    if (first.is_numeric() && (formats.empty() || first.compact_dates == first.numbers)) return;
    // A pattern must take in the time of day too.
    const bool fits_all_columns = roles_.time.size() == 1 || (!formats.empty() && formats[0].ends_with("first"));
    constexpr std::size_t digits_of_hour = 10;
    const bool is_plain = formats.size() == 1 && (!first.is_numeric() || first.first_cell.size() >= digits_of_hour);
    if (is_plain && fits_all_columns)
      return roles_.draft.set(
          {"time_format", formats[0], "the only way to read times such as " + in_quotes(first.first_cell)});
    if (formats.empty() || roles_.time.size() > 1) {
      formats.clear();
      for (const ColumnSurvey::Reading& reading : first.readings) formats.push_back(reading.format);
    }
    std::vector<Choice> choices;
    for (const std::string& format : formats) {
      const bool goes_on = roles_.time.size() > 1 && format.find('%') != std::string::npos;
      const char* clock = roles_.time.back()->is_numeric()            ? " %H"
                          : roles_.time.back()->first_cell.size() > 5 ? " %T"
                                                                      : " %R";
      choices.push_back({{{"time_format", goes_on ? format + clock : format}}, ""});
    }
    choices.push_back(first.is_numeric() ? Choice{{{"time_format", "number"}}, "they are plain numbers"}
                                         : without_time);
    ask(roles_.survey.path,
        message("the times in ", in_quotes(first.name), ", such as ", in_quotes(first.first_cell), ", are ambiguous"),
        choices);
  }

  Roles& roles_;
  std::string format_of_parts_;
};

}  // namespace

void guess_time(Roles& roles) { TimeGuess(roles).run(); }

}  // namespace gyre
