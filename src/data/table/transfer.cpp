// What a cache holds of a table.

#include "data/storage/archive.hpp"
#include "data/table/prepared.hpp"

namespace gyre {

void transfer(Archive& archive, TableNotation& notation) {
  Json json = notation.to_json();
  archive(json);
  notation = TableNotation(json);
}

void transfer(Archive& archive, ColumnFit& column) {
  auto& [name, values, mean, offset, scale] = column;
  archive(name, values, mean, offset, scale);
}

void transfer(Archive& archive, CalendarRule& rule) {
  auto& [sessions, months, days, weekdays] = rule;
  archive(sessions, months, days, weekdays);
}

void transfer(Archive& archive, TableFit& fit) {
  // A struct with a base cannot be bound, so this stands in for that check.
  static_assert(sizeof(TableFit) == sizeof(TableDetails) + sizeof(CalendarDetails), "transfer the new member too");
  auto& [inputs, columns, time_is_date, time_step, only_weekdays, notation] = static_cast<TableDetails&>(fit);
  auto& [rules] = fit.calendars;
  archive(inputs, columns, time_is_date, time_step, only_weekdays, notation, rules);
}

void transfer(Archive& archive, Calendar& calendar) {
  auto& [step, rule] = calendar;
  archive(step, rule);
}

void transfer(Archive& archive, TimeStyle& style) {
  auto& [kind, format, shows_midnight, samples, unpadded, padded] = style;
  archive(kind, format, shows_midnight, samples, unpadded, padded);
}

void transfer(Archive& archive, Occurrences& occurrences) {
  auto& [count, first] = occurrences;
  archive(count, first);
}

void transfer(Archive& archive, DataTable::Column& column) {
  auto& [name, is_text, unread, values, texts] = column;
  archive(name, is_text, unread, values, texts);
}

void transfer(Archive& archive, DataTable::Series& series) {
  auto& [name, file, begin, end, keys, calendar] = series;
  archive(name, file, begin, end, keys, calendar);
}

void transfer(Archive& archive, DataTable& table) {
  auto& [paths, columns, series, times, offsets, lines, files, styles, step, calendars, notation, rows_read, notes,
         unused] = table;
  archive(paths, columns, series, times, offsets, lines, files, styles, step, calendars, notation, rows_read, notes,
          unused);
}

void transfer(Archive& archive, PreparedTable& data) {
  auto& [table, parts, fit, runs, gaps, holidays, missing_counts, unused_rows, filled, positions] = data;
  archive(table, parts, fit, runs, gaps, holidays, missing_counts, unused_rows, filled, positions);
}

}  // namespace gyre
