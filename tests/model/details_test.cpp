#include "core/signature/details.hpp"

#include "core/signature/calendar_details.hpp"

#include <gtest/gtest.h>

#include <functional>

#include "support/backends.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {
namespace {

Signature with_details(const std::string& text) { return {.details = Json::parse(text)}; }

/// Reads each kind in turn, and writes it to an empty signature.
template <class... Kinds>
void expect_same_text(const std::string& text) {
  const Signature from = with_details(text);
  Signature to;
  (Kinds::read(from).write(to), ...);
  EXPECT_EQ(to.details.dump(), from.details.dump());
}

TEST(SignatureDetails, AreWrittenAsTheyWereRead) {
  for (const std::string notation :
       {"null", R"({"decimal": ",", "month_first": false})", R"({"month_first": true, "decimal": "."})"}) {
    expect_same_text<TableDetails, ForecastDetails, LengthDetails, SplitChecksumDetails>(
        R"({"table": {"inputs": ["a"],
                      "columns": [{"name": "a", "values": ["x"], "mean": 0.5, "offset": 1.5, "scale": 2.5}],
                      "is_date": true, "step": 0.25, "only_weekdays": false, "habits": )" +
        notation +
        R"(}, "horizon": 0, "targets": ["a"], "window": 8, "split_checksums": {"valid": "1", "test": "2"}})");
  }
  expect_same_text<CalendarDetails>(
      R"({"calendars": [{"sessions": [[0, 60], [120, 120]], "months": 0, "days": [], "weekdays": []},
                                                      {"sessions": [], "months": 3, "days": [-1], "weekdays": [4]}]})");
  expect_same_text<LengthDetails, ImputationDetails, LabelDetails>(
      R"({"steps": 4, "means": [0.5], "unquoted_labels": ["y"]})");
  expect_same_text<SoundDetails>(R"({"sample_rate": 8000, "log_mel": {"window": 6, "hop": 3, "transform_size": 8,
                                     "silence": 0.125, "bands": [{"first_bin": 1, "weights": [0.5, 0.25]}]}})");
  expect_same_text<AudioPairDetails, ControlDetails>(
      R"({"channels": 2, "delays": [-3], "controls": ["gain"], "control_ranges": [[0.25, 0.5]]})");
  expect_same_text<ControlDetails>(R"({"controls": []})");
  expect_same_text<SequencePairDetails, CompositionDetails>(
      R"({"longest_target": 5, "compositions": {"o\u0308": "\u00f6", "e\u0301": "\u00e9"}})");
  expect_same_text<LengthDetails, ImputationDetails, LabelDetails, ForecastDetails, SoundDetails, AudioPairDetails,
                   SequencePairDetails, SplitChecksumDetails>("null");
}

TEST(SignatureDetails, DamageIsReportedWithItsPath) {
  struct Case {
    std::string details;
    std::function<void(const Signature&)> read;
    std::string problem;
  };
  const std::string table = R"({"table": {"inputs": [], "columns": [], "is_date": false, "step": 1,
                                          "only_weekdays": false, "habits": )";
  const std::vector<Case> cases{
      {"null", TableDetails::read, "details.table is missing"},
      {R"({"table": {}})", TableDetails::read, R"(details.table: the key "inputs" is missing)"},
      {table + "3}}", TableDetails::read, "details.table: expected an object, not 3"},
      {table + R"({"month_first": "yes"}}})", TableDetails::read, "details.table: expected true or false"},
      {R"({"calendars": [{"sessions": [[9, 9], [5, 5]], "months": 0, "days": [], "weekdays": []}]})",
       CalendarDetails::read, R"(details.calendars: "sessions" must be from 10 to)"},
      {R"({"means": ["a"]})", ImputationDetails::read, "details.means: expected a number"},
      {R"({"unquoted_labels": 1})", LabelDetails::read, "details.unquoted_labels: expected a list"},
      {R"({"compositions": []})", CompositionDetails::read, "details.compositions: expected an object"},
      {R"({"split_checksums": {"test": 1}})", SplitChecksumDetails::read, "details.split_checksums: expected a string"},
      {R"({"window": -1})", check_details, "details.window: must be from 0 to"},
      {R"({"horizon": -1})", check_details, "details.horizon: must be from 0 to"},
      {R"({"longest_target": 1e12})", check_details, "details.longest_target: must be from 0 to"},
      {R"({"targets": []})", check_details, "details.targets: the list of target columns is empty"},
      {R"({"log_mel": {"window": 4, "hop": 0}})", check_details, R"(details.log_mel: "hop" must be from 1 to)"},
      {R"({"control_ranges": [[0, 1]]})", check_details, "details.control_ranges: expected a lowest and a highest"}};
  for (const Case& damaged : cases)
    expect_error([&] { damaged.read(with_details(damaged.details)); }, {damaged.problem});
}

TEST(SignatureDetails, APluginMayMeanSomethingElseByAKey) {
  Signature signature = with_details(
      R"({"table": "users", "means": {"a": 1}, "channels": ["red", "blue"], "controls": 2, "targets": [3, 4]})");
  Json expected = signature.details;
  EXPECT_NO_THROW(check_details(signature));
  SplitChecksumDetails{.valid = "1"}.write(signature);
  expected["split_checksums"]["valid"] = "1";
  EXPECT_EQ(signature.details.dump(), expected.dump());
}

}  // namespace
}  // namespace gyre::testing
