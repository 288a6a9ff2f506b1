#include <ctime>
#include <set>

#include "data/tables_fixture.hpp"
#include "data/time/times.hpp"

namespace gyre::testing {
namespace {

double seconds_in_text(const char* text, const char* format = "auto") {
  return parse_time(text, format).value_or(Time{.value = -1}).value;
}

TEST(Times, TheUsualSpellingsAgree) {
  // date -u -d "2024-03-15 14:30" +%s
  constexpr double wanted = 1710513000;
  for (const char* text :
       {"2024-03-15 14:30", "2024-03-15T14:30:00.000Z", "2024-03-15T16:30:00+02:00", "15.03.2024 14:30",
        "3/15/2024 2:30 PM", "Fri, 15 Mar 2024 14:30:00 GMT", "March 15th, 2024 14:30", "20240315T143000",
        "2024-075T14:30", "2024-W11-5T14:30", "2024-03-15T14.5", "2024-03-15 14.30.00", "2024-03-15 10:30 EDT",
        "2024年3月15日 14:30", "Fri Mar 15 20:00:00 +0530 2024", "15-MAR-24 2:30pm"}) {
    EXPECT_EQ(seconds_in_text(text), wanted) << text;
  }
  EXPECT_EQ(seconds_in_text("2024-03-15T14:30.5"), wanted + 30);
  EXPECT_EQ(seconds_in_text("1710513000000", "unix_milliseconds"), wanted);
  for (const char* text :
       {"2023-02-29", "2024-03-15 25:00", "soon", "1/2/24", "Dec-23", "2023-366", "2023-W53", "14:30.5"})
    EXPECT_FALSE(parse_time(text, "auto")) << text;
}

TEST(Times, PatternsNeedNoDay) {
  const std::vector<std::array<const char*, 3>> cases{{"240315 1430", "%y%m%d %H%M", "2024-03-15 14:30"},
                                                      {"03/15/24 02:30 PM", "%D %I:%M %p", "2024-03-15 14:30"},
                                                      {"03/15/24 12:30 AM", "%D %I:%M %p", "2024-03-15 00:30"},
                                                      {"2024-03-15 14:30:01:25", "%F %T:%f", "2024-03-15 14:30:01.25"},
                                                      {"2024-03-15 14:30:01.25", "%F %T", "2024-03-15 14:30:01.25"},
                                                      {"202312", "%Y%m", "2023-12-01"},
                                                      {"Dec-23", "%b-%y", "2023-12-01"},
                                                      {"2023", "%Y", "2023-01-01"},
                                                      {"2020-W53", "%G-W%V", "2020-12-28"},
                                                      {"2025-W01", "auto", "2024-12-30"},
                                                      {"2024 10 5", "%Y %U %w", "2024-03-15"},
                                                      {"2024 11", "%Y %W", "2024-03-11"},
                                                      {"2023M12", "auto", "2023-12-01"},
                                                      {"2024-003", "auto", "2024-01-03"},
                                                      {"20234", "%Y%q", "2023-10-01"}};
  for (const auto& [text, pattern, iso] : cases) {
    EXPECT_GT(seconds_in_text(iso), 0) << iso;
    EXPECT_EQ(seconds_in_text(text, pattern), seconds_in_text(iso)) << text;
  }
}

class Calendars : public Tables {
 protected:
  std::string after(const Strings& times, const std::string& keys = {}) {
    std::string text = "t;v\n";
    for (const std::string& time : times) text += time + ";1\n";
    csv(text, forecast + keys);
    return next_keys();
  }

  /// A row for each day from Monday, 1 January 2024, on which `has_row(day, weekday)`.
  template <class HasRow>
  static std::string days(int count, const HasRow& has_row, const std::string& before = {}) {
    std::string text;
    for (int day = 0; day < count; ++day) {
      const std::time_t time = 1704067200 + 86400 * day;
      std::tm parts{};
      std::array<char, 16> date{};
      std::strftime(date.data(), date.size(), "%F", ::gmtime_r(&time, &parts));
      if (has_row(day, day % 7)) text += message(before, date.data(), ',', day, '\n');
    }
    return text;
  }
};

TEST_F(Calendars, TheNextTimeIsWrittenAsTheFileWritesTimes) {
  const std::vector<Strings> cases{
      {"202310", "202311", "202312", "202401"},
      {"2023-Q2", "2023-Q3", "2023-Q4", "2024-Q1"},
      {"2020-W51", "2020-W52", "2020-W53", "2021-W01"},
      {"11/30/2023 9:00 PM", "11/30/2023 10:00 PM", "11/30/2023 11:00 PM", "12/1/2023 12:00 AM"},
      {"Sunday, April 28th 2024", "Monday, April 29th 2024", "Tuesday, April 30th 2024", "Wednesday, May 1st 2024"},
      {"29DEC2023", "30DEC2023", "31DEC2023", "01JAN2024"},
      {"2023年10月", "2023年11月", "2023年12月", "2024年01月"},
      {"2024-03-09 00:00 EST", "2024-03-10 00:00 EST", "2024-03-11 00:00 EDT", "2024-03-12 00:00 EDT"},
      {"2024-03-31T00:00Z", "2024-03-31T02:00+01:00", "2024-03-31T03:00+01:00", "2024-03-31T04:00+01:00"},
      {"23:59:59.700", "23:59:59.800", "23:59:59.900", "00:00:00.000"},
      {"2023-12-30", "2024-01-30", "2024-02-29", "2024-03-30"},
      {"2023-11-30", "2023-12-31", "2024-01-31", "2024-02-29"},
      {"2024-01-19", "2024-02-16", "2024-03-15", "2024-04-19", "2024-05-17"},
      {"2024-01-01", "2024-01-31", "2024-03-01", "2024-03-31"}};
  for (const Strings& times : cases) EXPECT_EQ(after({times.begin(), times.end() - 1}), times.back());
  EXPECT_EQ(after({"Nov-68", "Dec-68", "Jan-69"}, R"(, "time_format": "%b-%y")"), "Feb-69");
  EXPECT_EQ(after({"Oct-67", "Oct-68", "Oct-69", "Oct-66"}, R"(, "time_format": "%b-%y")"), "Oct-70");
  EXPECT_EQ(after({"60000", "120000", "180000"}, R"(, "time_format": "unix_milliseconds")"), "240000");
  EXPECT_EQ(warnings, "");
}

TEST_F(Calendars, HolidaysCutNoWindowButLongerBreaksDo) {
  const auto market = [](int closed_from, int closed_to) {
    return "t,v\n" +
           days(68, [=](int day, int weekday) { return weekday < 5 && (day < closed_from || day >= closed_to); });
  };
  csv(market(63, 64), forecast);
  EXPECT_EQ(data.train->examples(), 49 - 2);
  EXPECT_EQ(next_keys(), "2024-03-11");
  EXPECT_NE(summary().find("every day but Saturday and Sunday; 1 holiday after 2024-03-01"), std::string::npos)
      << summary();
  EXPECT_EQ(warnings, "");
  csv(market(21, 22), forecast + R"(, "holidays": 0)");
  expect_warning("gap in time from 2024-01-19 to 2024-01-23");
  csv(market(21, 35), forecast);
  expect_warning("gap in time from 2024-01-19 to 2024-02-05");
  // A series that has rows on all days has no holidays, nor has one that lacks a day in each week.
  csv("t,v\n" + days(60, [](int day, int /*weekday*/) { return day != 20; }), forecast);
  expect_warning("gap in time from 2024-01-20 to 2024-01-22");
  csv("t,v\n" + days(140, [](int day, int weekday) { return weekday < 5 && weekday != day / 7 % 5; }), forecast);
  EXPECT_EQ(summary().find("holiday"), std::string::npos) << summary();
  expect_warning("gap in time");
}

TEST_F(Calendars, ARareDayOrAChanceHoleMakesNoWeek) {
  csv("t,v\n" + days(61, [](int day, int weekday) { return weekday < 5 || day == 12; }), forecast);
  EXPECT_EQ(next_keys(), "2024-03-04");
  EXPECT_EQ(warnings, "");
  // No Wednesday has a row, but many other days lack one too.
  const std::set<int> absent{1, 2, 4, 9, 12, 16, 17, 20};
  csv("t,v\n" + days(23, [&](int day, int /*weekday*/) { return !absent.contains(day); }), forecast);
  EXPECT_NE(summary().find("every day; 6 gaps"), std::string::npos) << summary();
}

TEST_F(Calendars, EachSeriesHasItsOwnAndAShortFileTakesTheModels) {
  const std::string text = "id,t,v\n" +
                           days(
                               33, [](int /*day*/, int weekday) { return weekday < 5; }, "york,") +
                           days(32, [](int /*day*/, int weekday) { return weekday < 4 || weekday == 6; }, "haifa,");
  csv(text, forecast + R"(, "series": "id")");
  EXPECT_EQ(data.train->examples(), 25 - 2 + 24 - 2);
  EXPECT_EQ(next_keys(), "haifa|2024-02-04");
  scratch.write("a", "id,t,v\nyork,2024-03-14,1\nyork,2024-03-15,2\n");
  EXPECT_EQ(next_keys(), "york|2024-03-18");
  EXPECT_EQ(warnings, "");
  scratch.write("a", "id,t,v\n" + days(30, [](int /*day*/, int /*weekday*/) { return true; }, "rome,"));
  EXPECT_EQ(next_keys(), "rome|2024-01-31");
  expect_warning("rows come every day, but those of training came every day but Saturday and Sunday");
}

TEST_F(Calendars, AModelWithoutCalendarsStillForecasts) {
  csv("t,v\n" + days(26, [](int /*day*/, int weekday) { return weekday < 5; }), forecast);
  data.signature.details.erase("calendars");
  scratch.write("a", "t,v\n2024-03-14,1\n2024-03-15,2\n");
  EXPECT_EQ(next_keys(), "2024-03-18");

  // Such a model took months for numbers, while a later one that has numbers means them.
  csv("t,v\n202301,1\n202302,2\n202303,3\n", forecast + R"(, "time_format": "number")");
  const Signature fitted = data.signature;
  csv("t,v\n202310,1\n202311,2\n202312,3\n", forecast);
  data.signature = fitted;
  EXPECT_EQ(next_keys(), "202313");
  data.signature.details.erase("calendars");
  EXPECT_EQ(next_keys(), "202401");
}

}  // namespace
}  // namespace gyre::testing
