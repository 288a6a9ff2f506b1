#pragma once

#include <algorithm>

#include "data/guess/survey.hpp"

// Guessing the roles of a table's columns. Each guess is made only where the file makes it plain, and otherwise asks.
namespace gyre {

using Columns = std::vector<const ColumnSurvey*>;

std::vector<std::string> names_of(const Columns& columns);
/// A name, or a list if there are several.
Json name_or_names(const Columns& columns);

struct Roles {
  Roles(const TableSurvey& surveyed, const Json& settings, Draft& result);

  bool is_given(const char* key) const { return given.find(key) != nullptr; }
  /// The columns that an option of the user's names, which then have a role.
  Columns take_given(const char* key);
  /// Those without a role that fit.
  template <class Fits>
  Columns free_where(const Fits& fits) const {
    Columns found;
    std::ranges::copy_if(free, std::back_inserter(found), [&](const ColumnSurvey* column) { return fits(*column); });
    return found;
  }
  void assign(const Columns& columns, Columns& role);
  /// Gives the role to the first free column that fits, if there is one.
  template <class Fits>
  bool assign_first(const Fits& fits, Columns& role) {
    const Columns found = free_where(fits);
    if (!found.empty()) assign({found[0]}, role);
    return !found.empty();
  }

  /// How many different rows these columns have; and how often the commonest occurs.
  struct Groups {
    std::size_t count = 0;
    std::size_t largest = 0;
  };
  Groups groups_of(const Columns& columns, const Columns& more = {}) const;
  /// Whether it numbers the rows, from 0 or 1.
  bool counts_rows(const ColumnSurvey& column) const;

  const TableSurvey& survey;
  const Json& given;
  Draft& draft;
  Columns all, free, time, series, targets, label;
};

/// Such as "hour" or "weekday": it says something of a row's time, so it neither names a series nor is predicted.
bool names_part_of_time(const ColumnSurvey& column);
bool names_label(const ColumnSurvey& column);
bool names_series(const ColumnSurvey& column);

void guess_time(Roles& roles);
/// Once the time is known. Without one, it may find a counter of each series' steps.
void guess_series(Roles& roles);

}  // namespace gyre
