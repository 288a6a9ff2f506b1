// Finds the columns that tell a table's series apart.
//
// Where times repeat, these are the fewest columns that make each row unique with its time. Amounts can do that by
// accident, so the columns must also give about as many series as the fullest time has rows.

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/guess/roles.hpp"

namespace gyre {
namespace {

bool is_like_id(const ColumnSurvey& column) { return names_series(column) || column.has_word({"id"}); }

class SeriesGuess {
 public:
  explicit SeriesGuess(Roles& roles) : roles_(roles), rows_(roles.survey.rows()) {}

  void run() {
    if (roles_.time.empty()) {
      if (!roles_.is_given("series")) find_blocks();
    } else {
      times_ = roles_.groups_of(roles_.time);
      if (!roles_.is_given("series")) find_key();
      if (!roles_.is_given("duplicates")) refuse_duplicates();
    }
    if (!roles_.series.empty()) roles_.draft.set({"series", name_or_names(roles_.series), "tells the series apart"});
  }

 private:
  bool may_name_series(const ColumnSurvey& column) const {
    const bool is_code = column.numbers == 0 || column.whole_numbers == column.numbers || !column.is_numeric();
    return is_code && column.different >= 2 && 2 * column.different <= rows_ && !names_part_of_time(column) &&
           !column.is_mostly(column.dates + column.clock_times) && (column.blanks == 0 || !column.is_numeric());
  }

  /// Without times, a series shows only in that its rows come together.
  void find_blocks() {
    const auto fits = [&](const ColumnSurvey& column) { return may_name_series(column) && column.blanks == 0; };
    if (roles_.assign_first([&](const ColumnSurvey& column) { return is_like_id(column) && fits(column); },
                            roles_.series))
      return;
    const Columns blocks = roles_.free_where([&](const ColumnSurvey& column) {
      return fits(column) && column.changes + 1 == column.different && 4 * column.different <= rows_ &&
             !names_label(column) && (&column == roles_.all[0] || !column.is_numeric());
    });
    if (blocks.empty()) return;
    const auto counts_steps = [&](const ColumnSurvey& column) {
      return column.is_whole() && column.increments + blocks[0]->different == rows_ &&
             roles_.groups_of({blocks[0], &column}).count == rows_;
    };
    if (!roles_.is_given("time") && roles_.assign_first(counts_steps, roles_.time)) {
      roles_.draft.set({"time", roles_.time[0]->name, "counts the steps of each series"});
      return roles_.assign({blocks[0]}, roles_.series);
    }
    std::vector<Choice> choices;
    for (const ColumnSurvey* column : blocks) choices.push_back(as_choice({column}));
    choices.push_back({{{"series", Json()}}, "the rows are one series"});
    ask(roles_.survey.path,
        message("the rows come in blocks with one ", in_quotes(blocks[0]->name), "; are these series?"), choices);
  }

  Choice as_choice(const Columns& key) const {
    return {{{"series", name_or_names(key)}}, message(roles_.groups_of(key).count, " series")};
  }

  /// Leaves out each column without which all but a `share` of the rows are still told apart. Numbers go first and ids
  /// last, and later columns before earlier ones.
  Columns without_needless(Columns key, double share) const {
    const auto wanted = static_cast<double>(roles_.groups_of(roles_.time, key).count) * (1 - share);
    Columns order(key.rbegin(), key.rend());
    std::ranges::stable_sort(order, {}, [](const ColumnSurvey* column) {
      return is_like_id(*column) ? 2 : column->is_numeric() ? 0 : 1;
    });
    for (const ColumnSurvey* column : order) {
      Columns rest = key;
      std::erase(rest, column);
      if (static_cast<double>(roles_.groups_of(roles_.time, rest).count) >= wanted) key = rest;
    }
    return key;
  }

  bool is_plain(const Columns& key) const {
    if (std::ranges::all_of(key, [](const ColumnSurvey* column) { return is_like_id(*column); })) return true;
    const auto is_number = [](const ColumnSurvey* column) { return column->is_numeric() && !is_like_id(*column); };
    // The hours of a day, or its half or quarter hours, under a name that does not say so.
    const auto is_part_of_day = [&](const ColumnSurvey* column) {
      const std::size_t count = column->different;
      return is_number(column) && ((count >= 23 && count <= 25) || (count >= 46 && count <= 50) || count == 96);
    };
    const std::size_t series = roles_.groups_of(key).count;
    return 4 * times_.count <= 3 * rows_ && std::ranges::none_of(key, is_part_of_day) &&
           4 * series <= (std::ranges::any_of(key, is_number) ? 5 : 8) * times_.largest;
  }

  void find_key() {
    constexpr std::size_t most_columns = 16;
    Columns pool = roles_.free_where([&](const ColumnSurvey& column) {
      if (times_.count == rows_) return names_series(column) && may_name_series(column);
      return may_name_series(column) &&
             (!column.is_numeric() || is_like_id(column) || 4 * column.different <= 5 * times_.largest);
    });
    pool.resize(std::min(pool.size(), most_columns));
    if (times_.count == rows_)
      return roles_.assign(Columns(pool.begin(), pool.begin() + (pool.empty() ? 0 : 1)), roles_.series);
    const Columns exact = without_needless(pool, 0);
    const bool is_unique = roles_.groups_of(roles_.time, exact).count == rows_;
    if (is_unique && is_plain(exact)) return roles_.assign(exact, roles_.series);
    if (is_unique) unsure_key_ = exact;
    // A few rows may really be there twice.
    const Columns rough = without_needless(pool, 0.05);
    if (is_plain(rough)) {
      roles_.assign(rough, roles_.series);
    } else if (!is_unique) {
      unsure_key_ = rough;
    }
  }

  void refuse_duplicates() const {
    const std::size_t extra = rows_ - roles_.groups_of(roles_.time, roles_.series).count;
    if (extra == 0) return;
    std::vector<Choice> choices;
    if (!unsure_key_.empty()) choices.push_back(as_choice(unsure_key_));
    for (const ColumnSurvey* column : roles_.free_where([&](const ColumnSurvey& each) {
           return (names_part_of_time(each) || std::ranges::count(unsure_key_, &each) > 0) && each.is_whole() &&
                  each.greatest <= 24 && each.different > 12;
         })) {
      Columns time = roles_.time;
      time.push_back(column);
      choices.push_back({{{"time", names_of(time)}}, message(in_quotes(column->name), " is the hour")});
    }
    if (unsure_key_.empty() && 4 * extra > rows_)
      choices.push_back({{{"series", "COLUMN"}}, "one column, or a list, that tells series apart"});
    for (const char* kept : {"last", "first"})
      choices.push_back({{{"duplicates", kept}}, message("leaves out ", extra, extra == 1 ? " row" : " rows")});
    choices.push_back({{{"time", Json()}}, "the rows are in order, the oldest first"});
    ask(roles_.survey.path,
        message(extra, " of ", rows_, " rows repeat a time in ", name_or_names(roles_.time).dump(),
                roles_.series.empty() ? "" : " within one " + name_or_names(roles_.series).dump()),
        choices);
  }

  Roles& roles_;
  std::size_t rows_;
  Roles::Groups times_;
  /// Columns that tell the rows apart, but perhaps by accident.
  Columns unsure_key_;
};

}  // namespace

void guess_series(Roles& roles) { SeriesGuess(roles).run(); }

}  // namespace gyre
