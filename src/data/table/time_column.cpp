#include "data/table/time_column.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {

void TimeColumn::join(std::span<const std::string> cells) {
  text_ = without_zero_fraction(cells[positions_[0]]);
  const bool has_pattern = options_.time_format.find('%') != std::string::npos;
  // Columns of the year, month, day, hour and so on make 2024-1-31 12:30, as do those of the date, hour and minute.
  const std::size_t hour = text_.size() == 4 && parse_plain_number(text_) ? 3 : 1;
  const bool starts_with_date = text_.size() >= 6 && text_.find_first_of("0123456789") != std::string::npos;
  bool after_number = false;
  for (std::size_t i = 1; i < positions_.size(); ++i) {
    const std::string_view cell = without_zero_fraction(cells[positions_[i]]);
    const bool is_number = cell.size() <= 2 && parse_plain_number(cell);
    const bool in_clock = i > hour && (hour == 3 || (starts_with_date && after_number && is_number));
    text_ += has_pattern ? ' ' : i < hour ? '-' : in_clock ? ':' : ' ';
    text_ += cell.empty() ? "?" : cell;
    after_number = is_number;
  }
}

void TimeColumn::refuse(std::int64_t line) const {
  std::string formats;
  for (const std::string& format : other_time_formats(text_))
    formats += (formats.empty() ? "" : " or ") + Json(format).dump();
  if (options_.time_format.find('%') != std::string::npos) {
    fail<InputError>(in_quotes(text_), R"( does not fit the "time_format" )", in_quotes(options_.time_format),
                     options_.dialect.remedy_for(line));
  }
  if (!formats.empty())
    fail<InputError>(in_quotes(text_), R"( is ambiguous as a time; set "time_format" to )", formats);
  const bool is_first = table_.rows() == first_row_;
  const bool has_digits = text_.find_first_of("0123456789") != std::string::npos;
  fail<InputError>(in_quotes(text_), " cannot be read as a time",
                   !is_first ? options_.dialect.remedy_for(line)
                   : has_digits
                       ? R"(; set "time_format" to a pattern such as "%d.%m.%Y %H:%M")"
                       : R"(; if this row belongs to the header, set "header_rows" to the number of its rows)" +
                             options_.dialect.remedy_for(line).replace(0, 2, "; or "));
}

void TimeColumn::add(std::span<const std::string> cells, std::int64_t line) {
  join(cells);
  const std::optional<Time> time = parse_time(text_, options_.time_format);
  if (!time) refuse(line);
  kinds_[static_cast<std::size_t>(time->kind)].note(line, text_);
  ++kind_counts_[static_cast<std::size_t>(time->kind)];
  orders_[static_cast<std::size_t>(time->order)].note(line, text_);
  has_short_years_ = has_short_years_ || time->has_short_year;
  if (time->order == Time::Order::ambiguous) {
    days_to_other_.resize(table_.rows() - first_row_);
    days_to_other_.push_back(static_cast<std::int16_t>(std::lround((time->other_value - time->value) / day_seconds)));
  }
  if (time->kind != Time::Kind::number && positions_.size() == 1) style_.note(text_, time->offset);
  if (time->kind == Time::Kind::date_with_zone) table_.offsets.push_back(static_cast<std::int16_t>(time->offset / 60));
  table_.times.push_back(time->value);
}

void TimeColumn::resolve_kind() {
  constexpr std::array names{"a number", "a time of day", "a date without a zone", "a date with a zone"};
  const auto usual = table_.styles.empty()
                         ? static_cast<std::size_t>(std::ranges::max_element(kind_counts_) - kind_counts_.begin())
                         : static_cast<std::size_t>(table_.styles[0].kind);
  for (std::size_t kind = 0; kind < kinds_.size(); ++kind) {
    if (kind == usual || !kinds_[kind]) continue;
    fail<InputError>(path_, ':', kinds_[kind].line, ": ", in_quotes(kinds_[kind].cell), " is ", names[kind], ", but ",
                     kinds_[usual] ? message(in_quotes(kinds_[usual].cell), " on line ", kinds_[usual].line)
                                   : "each time in " + table_.paths[0],
                     " is ", names[usual],
                     kind_counts_[kind] == 1 ? options_.dialect.remedy_for(kinds_[kind].line)
                                             : R"(; write them alike, or set "time_format")");
  }
  style_.kind = static_cast<Time::Kind>(usual);
}

void TimeColumn::resolve_order() {
  const auto& [unstated, day_first, month_first, ambiguous] = orders_;
  if (day_first && month_first) {
    fail<InputError>(path_, ':', month_first.line, ": ", in_quotes(month_first.cell), " has the month first, but ",
                     in_quotes(day_first.cell), " on line ", day_first.line, " has the day first; mend one");
  }
  if (day_first || month_first) table_.notation.set_month_first(static_cast<bool>(month_first));
  const std::optional<bool> swaps = table_.notation.month_first();
  if (ambiguous && !swaps.has_value()) {
    fail<InputError>(path_, ':', ambiguous.line, ": the date ", in_quotes(ambiguous.cell),
                     R"( is ambiguous; set "time_format" to "day_first" or "month_first")");
  }
  if (!(month_first || ambiguous) || !*swaps) return;
  style_.format = "month_first";
  for (std::size_t i = 0; i < days_to_other_.size(); ++i) times()[i] += day_seconds * days_to_other_[i];
}

/// Years of two digits that run from 68 on to 69 are 1968 and 1969.
void TimeColumn::resolve_century() {
  std::set<int> years;
  for (const double time : times()) years.insert(year_of(time));
  if (!years.contains(1969)) return;
  int first = 2069;
  while (first > 2001 && years.contains(first - 1)) --first;
  for (double& time : times()) time = year_of(time) >= first ? years_later(time, -100) : time;
}

void TimeColumn::finish(bool may_be_months) {
  constexpr auto number = static_cast<std::size_t>(Time::Kind::number),
                 date = static_cast<std::size_t>(Time::Kind::date);
  style_.format = options_.time_format;
  if (may_be_months && style_.format == "auto" && kind_counts_[number] == std::ssize(times()) &&
      std::ranges::all_of(times(), [](double time) { return month_of_number(time).has_value(); })) {
    for (double& time : times()) time = *month_of_number(time);
    style_.format = "%Y%m";
    style_.note(kinds_[number].cell, 0);
    std::swap(kinds_[number], kinds_[date]);
    std::swap(kind_counts_[number], kind_counts_[date]);
  }
  resolve_kind();
  resolve_order();
  if (has_short_years_) resolve_century();
  table_.styles.push_back(std::move(style_));
}

}  // namespace gyre
