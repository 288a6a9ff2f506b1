#include "data/guess/roles.hpp"

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/table/cells.hpp"

namespace gyre {

std::vector<std::string> names_of(const Columns& columns) {
  std::vector<std::string> names;
  for (const ColumnSurvey* column : columns) names.push_back(column->name);
  return names;
}

Json name_or_names(const Columns& columns) {
  return columns.size() == 1 ? Json(columns[0]->name) : Json(names_of(columns));
}

bool names_part_of_time(const ColumnSurvey& column) {
  return column.is_named({"year", "yr", "quarter", "qtr", "month", "mnth", "mo", "week", "day", "dy", "weekday", "hour",
                          "hr", "minute", "second", "period", "time", "date", "doy"});
}

bool names_label(const ColumnSurvey& column) { return column.is_named({"label", "class", "activity"}); }

bool names_series(const ColumnSurvey& column) {
  return column.is_named({"id", "series", "sequence", "unit", "unique_id", "series_id", "sequence_id", "unit_id"});
}

Roles::Roles(const TableSurvey& surveyed, const Json& settings, Draft& result)
    : survey(surveyed), given(settings), draft(result) {
  for (const ColumnSurvey& column : survey.columns) all.push_back(&column);
  free = all;
}

Columns Roles::take_given(const char* key) {
  using Names = std::vector<std::string>;
  const Json* value = given.find(key);
  if (value == nullptr || value->is_null()) return {};
  const Names names = names_of(all);
  Columns columns;
  for (const std::string& name : value->is_array() ? value->as<Names>() : Names{value->as_string()}) {
    if (name == "folder" || name.find("{label}") != std::string::npos) continue;
    const int position = find_name(names, name);
    if (position < 0)
      fail<InputError>("data.", key, ": there is no column ", in_quotes(name), "; ", suggestion(name, names));
    assign({all[position]}, columns);
  }
  return columns;
}

void Roles::assign(const Columns& columns, Columns& role) {
  for (const ColumnSurvey* column : columns) {
    role.push_back(column);
    std::erase(free, column);
  }
}

Roles::Groups Roles::groups_of(const Columns& columns, const Columns& more) const {
  std::vector<std::size_t> keys(survey.rows());
  for (const Columns* some : {&columns, &more}) {
    for (const ColumnSurvey* column : *some) {
      for (std::size_t row = 0; row < keys.size(); ++row) keys[row] = keys[row] * 1'000'003 + column->cells[row];
    }
  }
  std::ranges::sort(keys);
  Groups groups;
  for (std::size_t row = 0, begin = 0; row < keys.size(); ++row) {
    if (keys[row] != keys[begin]) begin = row;
    groups.count += row == begin ? 1 : 0;
    groups.largest = std::max(groups.largest, row + 1 - begin);
  }
  return groups;
}

bool Roles::counts_rows(const ColumnSurvey& column) const {
  return &column == all[0] && all.size() > 1 && column.is_numeric() && column.increments + 1 == column.numbers &&
         (column.first_number == 0 || column.first_number == 1);
}

}  // namespace gyre
