// Guesses the roles of a table's columns.
#include <algorithm>
#include <map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/guess/survey.hpp"
#include "data/table/cells.hpp"

namespace gyre {
namespace {

using Names = std::vector<std::string>;
using Columns = std::vector<const ColumnSurvey*>;

constexpr std::size_t most_categories = 50;
constexpr std::size_t usual_steps = 24;

Names names_of(const Columns& columns) {
  Names names;
  for (const ColumnSurvey* column : columns) names.push_back(column->name);
  return names;
}

class TableGuess {
 public:
  TableGuess(const TableSurvey& survey, const Json& given, bool several_files, Draft& draft)
      : survey_(survey), given_(given), several_files_(several_files), draft_(draft) {
    for (const ColumnSurvey& column : survey.columns) {
      if (!column.name.empty() && column.present > 0) free_.push_back(&column);
    }
  }

  void run() {
    if (!survey_.has_header) draft_.set({"columns", names_of(all()), "the file has no header"});
    targets_ = take_given("targets");
    label_ = take_given("label");
    series_ = take_given("series");
    find_time();
    if (given_.find("series") == nullptr) find_series();
    if (!series_.empty()) draft_.set({"series", series_[0]->name, "tells the series apart"});
    if (!time_.empty() && !tell_rows_apart(series_))
      draft_.set({"duplicates", "last", R"(some times occur twice; if there are several series, set "series")"});
    if (targets_.empty() && given_.find("label") == nullptr) find_target();
    const bool classifies = targets_.empty();
    const Json* horizon = given_.find("horizon");
    const bool forecasts = !classifies && (horizon == nullptr || !horizon->is_null());
    add_columns(forecasts);
    if (classifies && !label_.empty()) draft_.set({"label", label_[0]->name, "the class of each sequence"});
    if (!classifies) draft_.set({"targets", names_of(targets_), "what is predicted"});
    if (forecasts) draft_.set({"horizon", 1, "the rows ahead that are predicted"});
    const bool whole =
        classifies && (label_.empty() || ((several_files_ || !series_.empty()) && is_constant(*label_[0])));
    if (!whole) add_windows();
    draft_.whole_numbers_are_classes = false;
  }

 private:
  Columns all() const {
    Columns columns;
    for (const ColumnSurvey& column : survey_.columns) columns.push_back(&column);
    return columns;
  }

  /// The first column without a role that fits, which then has one.
  template <class Fits>
  Columns take(const Fits& fits) {
    const auto found = std::ranges::find_if(free_, [&](const ColumnSurvey* column) { return fits(*column); });
    if (found == free_.end()) return {};
    const ColumnSurvey* column = *found;
    free_.erase(found);
    return {column};
  }

  Columns take_given(const char* key) {
    const Json* value = given_.find(key);
    if (value == nullptr || value->is_null()) return {};
    const Names names = names_of(all());
    Columns columns;
    for (const std::string& name : value->is_array() ? value->as<Names>() : Names{value->as_string()}) {
      if (name == "folder" || name.find("{label}") != std::string::npos) continue;
      const int position = find_name(names, name);
      if (position < 0)
        fail<InputError>("data.", key, ": there is no column ", in_quotes(name), "; ", suggestion(name, names));
      columns.push_back(&survey_.columns[position]);
      std::erase(free_, columns.back());
    }
    return columns;
  }

  bool add_time(const Columns& found) {
    time_.insert(time_.end(), found.begin(), found.end());
    return !found.empty();
  }

  void find_time() {
    if (given_.find("time") != nullptr) {
      time_ = take_given("time");
      return;
    }
    // A column of dates with many blanks holds events, and not the rows' times.
    const auto is_date = [&](const ColumnSurvey& column) {
      return (column.is_mostly(column.dates) && column.missing < 3) ||
             (column.is_named({"date"}) && column.is_mostly(column.whole_numbers));
    };
    const auto is_clock = [&](const ColumnSurvey& column) { return column.is_mostly(column.clock_times); };
    const auto counts_time = [&](const ColumnSurvey& column) {
      return column.is_numeric() && column.is_named({"time", "t", "timestamp", "step", "cycle", "seconds"});
    };
    if (add_time(take(is_date))) {
      add_time(take(is_clock));
    } else {
      for (const std::string_view part : {"year", "month", "day", "hour", "minute", "second"}) {
        if (!add_time(take([&](const ColumnSurvey& column) { return column.is_named({part}); }))) break;
      }
    }
    if (time_.empty() && !add_time(take(counts_time))) add_time(take(is_clock));
    if (!time_.empty())
      draft_.set({"time", time_.size() == 1 ? Json(time_[0]->name) : Json(names_of(time_)), "puts the rows in order"});
  }

  /// Whether no two rows agree in their time and in these columns.
  bool tell_rows_apart(Columns columns) const {
    columns.insert(columns.end(), time_.begin(), time_.end());
    std::vector<std::size_t> keys(survey_.rows());
    for (const ColumnSurvey* column : columns) {
      for (std::size_t row = 0; row < keys.size(); ++row) keys[row] = keys[row] * 1'000'003 + column->cells[row];
    }
    std::ranges::sort(keys);
    return std::ranges::adjacent_find(keys) == keys.end();
  }

  void find_series() {
    if (!time_.empty() && tell_rows_apart({})) return;
    const auto is_id = [](const ColumnSurvey& column) {
      return column.is_named({"id", "series", "sequence", "unit"}) || ascii_lower_case(column.name).ends_with("_id");
    };
    const auto fits = [&](const ColumnSurvey& column) {
      if (column.missing > 0 || column.different < 2 || 2 * column.different > survey_.rows()) return false;
      return time_.empty() ? is_id(column) : tell_rows_apart({&column});
    };
    series_ = take([&](const ColumnSurvey& column) { return is_id(column) && fits(column); });
    if (series_.empty())
      series_ = take([&](const ColumnSurvey& column) { return !column.is_numeric() && fits(column); });
    if (series_.empty())
      series_ = take([&](const ColumnSurvey& column) {
        return column.whole_numbers == survey_.rows() && column.different <= 10'000 && fits(column);
      });
  }

  bool is_constant(const ColumnSurvey& column) const {
    std::map<std::size_t, std::size_t> of_series;
    for (std::size_t row = 0; row < survey_.rows(); ++row) {
      const std::size_t series = series_.empty() ? 0 : series_[0]->cells[row];
      if (of_series.emplace(series, column.cells[row]).first->second != column.cells[row]) return false;
    }
    return true;
  }

  bool counts_rows(const ColumnSurvey& column) const {
    return column.increments + 1 >= survey_.rows() && column.first_number <= 1 && &column == survey_.columns.data() &&
           free_.size() > 1;
  }

  void find_target() {
    label_ = take([&](const ColumnSurvey& column) {
      return column.different <= most_categories && (column.is_named({"label", "class", "activity"}) ||
                                                     (!column.is_numeric() && column.is_named({"target", "y"})));
    });
    if (!label_.empty()) return;
    targets_ = take([](const ColumnSurvey& column) { return column.is_numeric() && column.is_named({"target", "y"}); });
    if (!targets_.empty()) return;
    std::ranges::reverse(free_);
    targets_ = take([](const ColumnSurvey& column) { return column.is_numeric() && column.different > 1; });
    std::ranges::reverse(free_);
    if (targets_.empty()) fail<InputError>("no column holds numbers to predict; name one with --set data.targets=NAME");
  }

  void add_columns(bool forecasts) {
    Columns inputs;
    Names unused;
    for (const ColumnSurvey* column : all()) {
      const bool is_free = std::ranges::count(free_, column) > 0;
      const bool is_category =
          column->numbers == 0 && column->different <= most_categories && 2 * column->different <= survey_.rows();
      if ((is_free && !counts_rows(*column) && (column->is_numeric() || is_category)) ||
          (forecasts && std::ranges::count(targets_, column) > 0)) {
        inputs.push_back(column);
      } else if (is_free) {
        unused.push_back(column->name);
      }
    }
    if (given_.find("inputs") != nullptr) inputs = take_given("inputs");
    draft_.set(
        {"inputs", names_of(inputs), unused.empty() ? "what the model sees" : "left out: " + Json(unused).dump()});
    Columns categories;
    for (const ColumnSurvey* column : all()) {
      if (column->numbers == 0 && std::ranges::count(inputs, column) + std::ranges::count(targets_, column) > 0)
        categories.push_back(column);
    }
    if (!categories.empty()) draft_.set({"categories", names_of(categories), "text, not amounts"});
    if (several_files_ || std::ranges::any_of(inputs, &ColumnSurvey::missing))
      draft_.set({"missing", "previous", R"(a missing input takes the value before it; or "mean" or "drop")"});
  }

  void add_windows() {
    const std::size_t stretches =
        label_.empty() ? (series_.empty() ? 1 : series_[0]->different) : 1 + label_[0]->changes;
    const std::size_t steps = std::clamp<std::size_t>(survey_.rows() / stretches / 4, 1, usual_steps);
    draft_.set({"steps", steps, "the rows in a window"});
    if (!time_.empty())
      draft_.fallbacks.push_back({"gaps", "ignore", "the times are uneven, so rows are taken as they come"});
  }

  const TableSurvey& survey_;
  const Json& given_;
  bool several_files_;
  Draft& draft_;
  Columns free_, time_, series_, targets_, label_;
};

}  // namespace

void draft_table(const TableSurvey& survey, const Json& given, bool several_files, Draft& draft) {
  TableGuess(survey, given, several_files, draft).run();
}

}  // namespace gyre
