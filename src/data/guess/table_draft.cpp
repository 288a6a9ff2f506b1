// Guesses how a table is laid out, and what is to be predicted from which columns.
#include <algorithm>
#include <map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/guess/roles.hpp"
#include "data/table/cells.hpp"
#include "data/table/find_header.hpp"

namespace gyre {
namespace {

constexpr std::size_t most_categories = 50;

/// Where the first row is data after all, or the header has more rows: the option that says so.
std::optional<Draft::Entry> header_option(const TableSurvey& survey, const Json& given) {
  if (given.find("header_rows") != nullptr) return {};
  const bool has_names = given.find("columns") != nullptr;
  std::size_t with_values = 0;
  std::size_t named_by_values = 0;
  std::vector<std::string> numbered;
  for (const ColumnSurvey& column : survey.columns) {
    numbered.push_back(message("column_", numbered.size() + 1));
    if (!column.is_mostly(column.numbers + column.dates)) continue;
    ++with_values;
    named_by_values += is_value(column.name) || is_missing(column.name) ? 1 : 0;
  }
  if (!survey.has_header || (!has_names && !survey.is_numbered && with_values > 0 && named_by_values == with_values))
    return Draft::Entry{"columns", numbered, "the file has no header"};

  // Words above numbers are units or the like. A row with only its first cell may follow, as pandas writes one.
  std::size_t count = 0;
  for (const auto& [line, cells] : survey.rows_of_words) {
    bool belongs = count > 0 &&
                   std::all_of(cells.begin() + 1, cells.end(), [](const auto& cell) { return cell.empty(); }) &&
                   cells[0].find_first_of("0123456789") == std::string::npos;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const ColumnSurvey& column = survey.columns[i];
      belongs = belongs || (2 * (column.numbers + column.dates) > column.present && !is_missing(cells[i]) &&
                            !column.marks.contains(cells[i]));
    }
    if (!belongs) break;
    ++count;
  }
  if (count == 0) return {};
  if (!has_names) return Draft::Entry{"header_rows", count + 1, "these rows hold no values"};
  if (given.find("skip_rows") != nullptr) return {};
  return Draft::Entry{"skip_rows", survey.rows_of_words[count - 1].first, "the file's own header"};
}

class TableGuess {
 public:
  TableGuess(const TableSurvey& survey, const Json& given, bool several_files, Draft& draft)
      : roles_(survey, given, draft), survey_(survey), several_files_(several_files), draft_(draft) {}

  void run() {
    roles_.targets = roles_.take_given("targets");
    roles_.label = roles_.take_given("label");
    roles_.series = roles_.take_given("series");
    for (const char* key : {"known", "static"}) roles_.take_given(key);
    guess_time(roles_);
    guess_series(roles_);
    if (roles_.targets.empty() && !roles_.is_given("label")) find_target();
    const bool classifies = roles_.targets.empty();
    const Json* horizon = roles_.given.find("horizon");
    const bool forecasts = !classifies && (horizon == nullptr || !horizon->is_null());
    add_columns(forecasts);
    const Columns& label = roles_.label;
    if (classifies && !label.empty()) draft_.set({"label", label[0]->name, "the class of each sequence"});
    if (!classifies) draft_.set({"targets", names_of(roles_.targets), "what is predicted"});
    if (forecasts) draft_.set({"horizon", 1, "the rows ahead that are predicted"});
    if (forecasts && roles_.time.empty() && !roles_.is_given("time")) {
      warn("no column holds the time, so the first row is taken as the oldest; if one does, name it with " +
           as_setting("time", "NAME"));
    }
    const bool has_series = several_files_ || !roles_.series.empty();
    if (!classifies || (!label.empty() && !(has_series && is_constant(*label[0])))) add_windows();
    draft_.whole_numbers_are_classes = false;
  }

 private:
  void warn(const std::string& text) { draft_.warnings.push_back(message(survey_.path, ": ", text)); }

  bool is_constant(const ColumnSurvey& column) const {
    return roles_.groups_of(roles_.series, {&column}).count == roles_.groups_of(roles_.series).count;
  }

  static bool is_like_amounts(const ColumnSurvey& column) {
    return !column.is_numeric() && column.is_mostly(column.numbers + column.like_amounts);
  }

  bool is_category(const ColumnSurvey& column) const {
    return column.numbers == 0 && column.present > 0 && !is_like_amounts(column) && 2 * column.dates < column.present &&
           column.different <= most_categories && 2 * column.different <= survey_.rows();
  }

  void find_target() {
    // Beside a z, y is an axis.
    const bool has_axes = !roles_.free_where([](const ColumnSurvey& column) { return column.is_named({"z"}); }).empty();
    const auto is_target = [&](const ColumnSurvey& column) {
      return column.is_named({"target"}) || (column.is_named({"y"}) && !has_axes);
    };
    const auto is_label = [&](const ColumnSurvey& column) {
      return column.different <= most_categories && (names_label(column) || (is_category(column) && is_target(column)));
    };
    if (roles_.assign_first(is_label, roles_.label)) return;
    if (roles_.assign_first([&](const ColumnSurvey& column) { return column.is_numeric() && is_target(column); },
                            roles_.targets))
      return;
    const Columns amounts = roles_.free_where([&](const ColumnSurvey& column) {
      const bool has_other_use = column.has_word({"id"}) || (!roles_.time.empty() && names_part_of_time(column));
      return column.is_numeric() && column.different > 1 && !has_other_use && !is_index(column);
    });
    const Columns unread = roles_.free_where([&](const ColumnSurvey& column) {
      return is_like_amounts(column) || (!column.is_numeric() && 2 * column.numbers > column.present);
    });
    if (amounts.size() == 1 && unread.empty()) return roles_.assign(amounts, roles_.targets);

    std::vector<Choice> choices;
    const ColumnSurvey& first = *roles_.all[0];
    if (amounts.size() >= 8 && roles_.time.empty() && first.numbers == 0 && first.different == survey_.rows())
      choices.push_back({{{"layout", "wide"}}, "each row is a series"});
    for (const ColumnSurvey* column : amounts) choices.push_back({{{"targets", column->name}}, ""});
    for (const ColumnSurvey* column : roles_.free_where([&](const ColumnSurvey& each) { return is_category(each); })) {
      if (column->different > 1) choices.push_back({{{"label", column->name}}, "to classify sequences"});
    }
    std::string question = amounts.empty() ? "no column holds numbers to predict" : "what is to be predicted?";
    if (!unread.empty()) question += message(" (", in_quotes(unread[0]->name), ' ', why_unused(*unread[0]), ')');
    if (amounts.empty()) choices.push_back({{{"type", "text"}}, "it is prose, for a language model"});
    ask(survey_.path, question, choices);
  }

  /// The names of the rows, as R and pandas write them.
  bool is_index(const ColumnSurvey& column) const {
    return roles_.counts_rows(column) || (column.is_unnamed && &column == roles_.all[0] && roles_.all.size() > 1);
  }

  std::string why_unused(const ColumnSurvey& column) const {
    if (column.present == 0) return "is empty";
    if (is_index(column)) return "names the rows";
    if (column.is_mostly(column.dates + column.clock_times)) return "holds other times";
    if (is_like_amounts(column))
      return message("holds ", in_quotes(column.first_text), ", which is not a number; remove its unit");
    if (column.numbers > 0) {
      return message("mixes numbers with text; if ", in_quotes(column.first_text), " is a missing value, add ",
                     as_setting("missing_marks", column.first_text));
    }
    return message("is text with ", column.different, " different values");
  }

  void add_columns(bool forecasts) {
    const Columns& targets = roles_.targets;
    const auto has = [](const Columns& columns, const ColumnSurvey* column) {
      return std::ranges::count(columns, column) > 0;
    };
    const Columns declared = Roles(roles_).take_given("categories");
    Columns inputs;
    std::string unused;
    std::size_t unused_count = 0;
    for (const ColumnSurvey* column : roles_.all) {
      const bool is_usable =
          has(declared, column) || (!is_index(*column) && (column->is_numeric() || is_category(*column)));
      if (has(roles_.free, column) ? is_usable : forecasts && has(targets, column)) {
        inputs.push_back(column);
      } else if (constexpr std::size_t most_named = 8; has(roles_.free, column) && unused_count++ < most_named) {
        unused += message("\n  ", in_quotes(column->name), ' ', why_unused(*column));
      }
    }
    if (roles_.is_given("inputs")) {
      inputs = roles_.take_given("inputs");
    } else if (unused_count > 0) {
      warn(message(unused_count, unused_count == 1 ? " column is" : " columns are", " left out:", unused));
    }
    draft_.set({"inputs", names_of(inputs), "what the model sees"});
    Columns used = inputs;
    for (const Columns& more : {targets, roles_.take_given("known"), roles_.take_given("static")})
      std::ranges::copy_if(more, std::back_inserter(used),
                           [&](const ColumnSurvey* column) { return !has(inputs, column); });
    Columns categories;
    std::ranges::copy_if(used, std::back_inserter(categories),
                         [](const ColumnSurvey* column) { return column->numbers == 0 && !is_like_amounts(*column); });
    if (!categories.empty()) draft_.set({"categories", names_of(categories), "text, not amounts"});
    used.insert(used.end(), roles_.label.begin(), roles_.label.end());
    add_missing_marks(used);
    if (several_files_ || std::ranges::any_of(inputs, &ColumnSurvey::missing))
      draft_.set({"missing", "previous", R"(a missing input takes the value before it; or "mean" or "drop")"});
  }

  void add_missing_marks(const Columns& used) {
    std::set<std::string> marks;
    for (const ColumnSurvey* column : used) {
      if (column->numbers == 0 && column->missing_words > 0 && !roles_.is_given("missing_marks")) {
        warn(message(column->missing_words, " cells of ", in_quotes(column->name),
                     " are NA or the like, and so missing; if that is a name, add ",
                     as_setting("missing_marks", Json::array())));
      }
      if (!column->is_numeric()) continue;
      marks.insert(column->marks.begin(), column->marks.end());
      const std::string least = message(column->least);
      if (least.starts_with("-99") && least.find_first_not_of("-9.") == std::string::npos) {
        warn(message(in_quotes(column->name), " goes down to ", least, "; if that stands for a missing value, add ",
                     as_setting("missing_marks", Json::parse(least))));
      }
    }
    if (!marks.empty())
      draft_.set({"missing_marks", std::vector(marks.begin(), marks.end()), "found among the numbers"});
  }

  void add_windows() {
    const std::size_t stretches =
        roles_.label.empty() ? roles_.groups_of(roles_.series).count : 1 + roles_.label[0]->changes;
    const std::size_t rows = roles_.time.empty() ? survey_.rows() : roles_.groups_of(roles_.time, roles_.series).count;
    draft_.set(window_for(rows / stretches));
    if (!roles_.time.empty())
      draft_.fallbacks.push_back({"gaps", "ignore", "the times are uneven, so rows are taken as they come"});
  }

  Roles roles_;
  const TableSurvey& survey_;
  bool several_files_;
  Draft& draft_;
};

}  // namespace

Draft::Entry window_for(std::size_t rows) {
  constexpr std::size_t usual_steps = 24;
  return {"steps", std::clamp<std::size_t>(rows / 4, 1, usual_steps), "the rows in a window"};
}

void draft_table(const TableSurvey& survey, const Json& given, bool several_files, Draft& draft) {
  const std::optional<Draft::Entry> header = header_option(survey, given);
  if (!header) return TableGuess(survey, given, several_files, draft).run();
  draft.set(*header);
  Json settled = given;
  settled[header->key] = header->value;
  TableGuess(TableSurvey(survey.path, settled), given, several_files, draft).run();
}

}  // namespace gyre
