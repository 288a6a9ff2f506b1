// Writes known series in random calendars, zones, spellings, layouts and orders, and has `gyre init`'s guess read them.
// The times are made and written by the C library, which shares no code with the reader.
#include <ctime>
#include <numeric>
#include <random>
#include <set>

#include "data/guess/draft.hpp"
#include "data/tables_fixture.hpp"

namespace gyre::testing {
namespace {

constexpr std::time_t one_day = 86400;
constexpr int rows_ahead = 3;

std::tm parts_of(std::time_t time) {
  std::tm parts{};
  ::gmtime_r(&time, &parts);
  return parts;
}

class RandomTable {
 public:
  explicit RandomTable(unsigned seed) : random_(seed) {
    choose_calendar();
    choose_spelling();
    const int count = 1 + below(4);
    key_columns_ = count == 1 ? below(2) : count == 4 ? 2 : 1;
    is_wide = key_columns_ > 0 && below(4) == 0;
    const Strings names = below(2) == 0 ? Strings{"NA", "null", "b c", "007"} : Strings{"1", "2", "3", "4"};
    for (int i = 0; i < count; ++i) {
      const Strings keys = key_columns_ == 2 ? Strings{names[i / 2], names[i % 2]} : Strings(key_columns_, names[i]);
      series.push_back({keys, i == 0 ? 0 : below(4)});
    }
  }

  struct Series {
    Strings keys;
    /// Its first row among `times`.
    int begin = 0;
  };

  int rows() const { return static_cast<int>(local_.size()) - rows_ahead; }
  static double value_of(std::size_t series, int row) { return 1000.0 * static_cast<double>(series) + row + 0.25; }

  std::string text() {
    delimiter_ = ",;\t|"[below(4)];
    decimal_comma_ = delimiter_ == ';' && below(2) == 0;
    unit_ = Strings{"", "", "$", "€"}[below(4)];
    std::vector<Strings> lines = is_wide ? wide_lines() : long_lines();
    const char* end = below(2) == 0 ? "\n" : "\r\n";
    std::string result = below(4) == 0 ? message("Weekly report", end, end) : "";
    for (const Strings& cells : lines) {
      for (const std::string& cell : cells) {
        const bool is_quoted = cell.find(delimiter_) != std::string::npos;
        result += message(&cell == cells.data() ? "" : message(delimiter_), is_quoted ? '"' + cell + '"' : cell);
      }
      result += end;
    }
    return result;
  }

  /// As the file writes them, and then those that follow.
  Strings times;
  std::vector<Series> series;
  bool is_wide = false;

 private:
  int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

  /// Goes through time in `tick`s, and keeps what the calendar holds.
  void choose_calendar() {
    const int closed = below(7);
    const int day = 1 + below(28);
    const auto works = [=](const std::tm& t) { return (t.tm_wday - closed + 7) % 7 >= 1 + day % 2; };
    const auto is_weekday = [](std::time_t time) { return parts_of(time).tm_wday % 6 != 0; };
    const auto ends_month = [](std::time_t time, int days) {
      return parts_of(time + days * one_day).tm_mon != parts_of(time).tm_mon;
    };
    struct Kind {
      std::time_t tick;
      int rows;
      /// 'H' for a time of day, 'd' for a date, and 'm' if the month is enough.
      char unit;
      std::function<bool(std::time_t, const std::tm&)> has_row;
    };
    const std::vector<Kind> kinds{
        {one_day, 40, 'd', [=](auto, auto& t) { return works(t); }},
        {one_day, 40, 'd', [](auto, auto&) { return true; }},
        {one_day, 20, 'd', [=](auto, auto& t) { return t.tm_wday == closed; }},
        {one_day, 20, 'd',
         [=](auto, auto& t) { return t.tm_wday == closed || t.tm_wday == (closed + 1 + day % 3) % 7; }},
        {one_day, 20, 'd', [](auto, auto& t) { return t.tm_wday % 2 == 1; }},
        {one_day, 20, 'd', [=](auto, auto& t) { return t.tm_mday == day; }},
        {one_day, 20, 'd', [=](auto time, auto&) { return ends_month(time, 1); }},
        {one_day, 20, 'd',
         [=](auto time, auto& t) { return is_weekday(time) && ends_month(time, t.tm_wday == 5 ? 3 : 1); }},
        {one_day, 20, 'd', [=](auto, auto& t) { return t.tm_wday == closed && (t.tm_mday + 6) / 7 == 1 + day % 4; }},
        {one_day, 24, 'd',
         [=](auto time, auto& t) { return t.tm_mday == 15 || (day % 2 == 0 ? t.tm_mday == 1 : ends_month(time, 1)); }},
        {one_day, 20, 'm', [](auto, auto& t) { return t.tm_mday == 1; }},
        {one_day, 16, 'm', [](auto, auto& t) { return t.tm_mday == 1 && t.tm_mon % 3 == 0; }},
        {900, 40, 'H', [](auto, auto&) { return true; }},
        {3600, 80, 'H',
         [=](auto, auto& t) { return works(t) && t.tm_hour >= 9 && t.tm_hour <= 13 && t.tm_hour != 11; }},
        {3600, 24, 'H', [](auto, auto& t) { return t.tm_hour == 8 || t.tm_hour == 12 || t.tm_hour == 20; }}};
    const std::size_t index = below(static_cast<int>(kinds.size()));
    const Kind& kind = kinds[index];
    unit_of_time_ = kind.unit;
    runs_through_nights_ = kind.tick == 900;
    const std::size_t count = kind.rows + below(15) + rows_ahead;
    for (std::time_t time = (10000 + below(9000)) * one_day; local_.size() < count; time += kind.tick) {
      if (kind.has_row(time, parts_of(time))) local_.push_back(time);
    }
    // Holidays.
    for (int i = index == 0 ? below(3) : 0; i > 0; --i)
      local_.erase(local_.begin() + 5 + below(static_cast<int>(local_.size()) - 10));
  }

  void choose_spelling() {
    const Strings months{"%Y-%m", "%Y%m", "%b-%y", "%B %Y", "%YM%m", "%m/%Y", "%Y-%m-%d"};
    const Strings days{"%Y-%m-%d", "%Y/%m/%d", "%Y%m%d",    "%d.%m.%Y",     "%d/%m/%Y", "%m/%d/%Y",
                       "%m/%d/%y", "%d-%b-%y", "%b %d, %Y", "%a, %d %B %Y", "%Y-%j",    "%G-W%V-%u"};
    const Strings clocks{" %H:%M", " %H:%M:%S", " %I:%M %p", " %H:%M:%S.000"};
    const auto pick = [&](const Strings& some) { return some[below(static_cast<int>(some.size()))]; };
    const bool has_zone = below(3) == 0;
    std::string pattern =
        has_zone ? pick({"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M"}) : pick(unit_of_time_ == 'm' ? months : days);
    if (unit_of_time_ == 'H' && !has_zone) pattern += pick(clocks);
    const int first_offset = 30 * (below(49) - 22);
    int change = below(2) == 0 ? rows() : 1 + below(rows() - 1);
    // Clocks change at night.
    while (!runs_through_nights_ && change < rows() && local_[change] / one_day == local_[change - 1] / one_day)
      ++change;
    const int shift = below(2) == 0 ? 60 : -60;
    for (int row = 0; row < std::ssize(local_); ++row) {
      const bool has_changed = has_zone && std::min(row, rows() - 1) >= change;
      const int offset = first_offset + (has_changed ? shift : 0);
      const std::tm parts = parts_of(local_[row] + (has_changed && runs_through_nights_ ? 60 * shift : 0));
      std::array<char, 80> text{};
      const std::size_t size = std::strftime(text.data(), text.size(), pattern.c_str(), &parts);
      if (has_zone)
        std::snprintf(text.data() + size, 16, "%c%02d:%02d", offset < 0 ? '-' : '+', std::abs(offset) / 60 % 24,
                      std::abs(offset) % 60);
      times.emplace_back(text.data());
    }
  }

  std::string amount(std::size_t index, int row) const {
    std::string text = message(value_of(index, row));
    if (decimal_comma_) std::ranges::replace(text, '.', ',');
    return unit_ + text;
  }

  Strings key_names() const {
    const Strings names{"store", "item"};
    return {names.begin(), names.begin() + key_columns_};
  }

  template <class T>
  void reorder(std::vector<T>& items) {
    const int order = below(3);
    if (order == 1) std::ranges::reverse(items);
    for (int i = 1; order == 2 && i < std::ssize(items); ++i) std::swap(items[i], items[below(i + 1)]);
  }

  std::vector<Strings> long_lines() {
    std::vector<Strings> lines;
    for (std::size_t i = 0; i < series.size(); ++i) {
      for (int row = series[i].begin; row < rows(); ++row) {
        lines.push_back(series[i].keys);
        lines.back().insert(lines.back().end(), {times[row], amount(i, row)});
      }
    }
    reorder(lines);
    lines.insert(lines.begin(), key_names());
    lines[0].insert(lines[0].end(), {Strings{"date", "ds", "Zeitpunkt"}[below(3)], "sales"});
    return lines;
  }

  std::vector<Strings> wide_lines() {
    std::vector<int> order(rows());
    std::iota(order.begin(), order.end(), 0);
    if (below(2) == 0) std::ranges::reverse(order);
    std::vector<Strings> lines{key_names()};
    for (const int row : order) lines[0].push_back(times[row]);
    for (std::size_t i = 0; i < series.size(); ++i) {
      lines.push_back(series[i].keys);
      for (const int row : order) lines.back().push_back(row < series[i].begin ? "" : amount(i, row));
    }
    return lines;
  }

  std::mt19937 random_;
  std::vector<std::time_t> local_;
  char unit_of_time_ = 'd';
  bool runs_through_nights_ = false;
  int key_columns_ = 0;
  char delimiter_ = ',';
  bool decimal_comma_ = false;
  std::string unit_;
};

class RandomTables : public Tables {
 protected:
  /// Each window must hold two rows of one series in order, and be for the rows that follow them.
  void expect_recovered(const RandomTable& table) {
    const auto split = reader->read(scratch.path("a.csv"), Reader::Purpose::predict, context);
    std::int64_t windows = 0;
    for (const RandomTable::Series& series : table.series) windows += table.rows() - series.begin - 1;
    ASSERT_EQ(split->examples(), windows);
    const Tensor input = split->batch(0, 0).at("input");
    const std::int64_t width = input.shape()[2];
    const auto values = input.cast(float64).to_vector<double>();
    std::set<double> seen;
    for (std::int64_t example = 0; example < windows; ++example) {
      const double last = values[(windows + example + 1) * width - 1];
      ASSERT_TRUE(seen.insert(last).second);
      ASSERT_EQ(values[(example + 1) * width - 1], last - 1);
      const auto index = static_cast<std::size_t>(last / 1000);
      const int row = static_cast<int>(last) % 1000;
      ASSERT_EQ(last, RandomTable::value_of(index, row));
      for (int ahead = 0; ahead < rows_ahead; ++ahead) {
        Strings keys = dynamic_cast<const TableSplit&>(*split).key_values(example, 0, ahead);
        ASSERT_EQ(keys.back(), table.times.at(row + 1 + ahead));
        keys.pop_back();
        if (table.series.size() == 1) continue;
        ASSERT_EQ(keys, table.series.at(index).keys);
      }
    }
  }
};

TEST_F(RandomTables, GiveBackTheirRowsAndNextTimesOrAreRefused) {
  const char* more = std::getenv("GYRE_TABLE_CASES");
  const unsigned cases = more != nullptr ? std::stoul(more) : 200;
  const Json given{{"steps", 2}, {"horizon", rows_ahead}, {"batch_size", 1000}, {"split", Json()}};
  unsigned refused = 0;
  for (unsigned seed = 0; seed < cases; ++seed) {
    RandomTable table(seed);
    const std::string text = table.text();
    SCOPED_TRACE(message("seed ", seed, ":\n", text.substr(0, 200)));
    warnings.clear();
    try {
      Json options = draft_data(scratch.write("a.csv", text), "", given).to_json();
      ASSERT_EQ(options.at("type"), Json("csv"));
      options.erase("type");
      const std::string rest = options.dump();
      load("csv", rest.substr(1, rest.size() - 2));
    } catch (const InputError& error) {
      // A date such as 01/02/2024 may leave its order open. Nothing else here is unclear.
      EXPECT_NE(std::string(error.what()).find("ambiguous"), std::string::npos) << error.what();
      ++refused;
      continue;
    }
    expect_recovered(table);
    EXPECT_EQ(warnings, "");
  }
  EXPECT_LT(refused, cases / 10);
}

}  // namespace
}  // namespace gyre::testing
