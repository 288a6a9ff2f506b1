#include "train/evaluation/sequence_metrics.hpp"

#include <gtest/gtest.h>

#include "gyre/core/json.hpp"
#include "io/files.hpp"

namespace gyre {
namespace {

TEST(SequenceMetrics, CountEditsToTheNearestReference) {
  const auto distance = [](std::string_view first, std::string_view second) {
    return edit_distance(std::vector<std::int32_t>(first.begin(), first.end()),
                         std::vector<std::int32_t>(second.begin(), second.end()));
  };
  EXPECT_EQ(distance("kitten", "sitting"), 3);
  EXPECT_EQ(distance("saturday", "sunday"), 3);
  EXPECT_EQ(distance("ab", "ba"), 2);
  EXPECT_EQ(distance("", "abc"), 3);
  EXPECT_EQ(distance("abc", ""), 3);

  SequenceTally tally;
  tally.add({{1, 2}, {{7, 7, 7, 7, 7}, {1, 2}}});
  tally.add({{1, 2}, {{1}, {1, 2, 3}, {1, 4}}});
  tally.add({{}, {{1, -1}}});
  tally.add({{5}, {}});
  EXPECT_DOUBLE_EQ(tally.sequence_error(), 2.0 / 3);
  EXPECT_DOUBLE_EQ(tally.token_error(), (0.0 + 1 + 2) / (2 + 3 + 2));
}

TEST(SequenceMetrics, BleuIsSacreBleus) {
  const Json cases = Json::parse(read_file(GYRE_ROOT "/tests/train/fixtures/bleu.json"));
  ASSERT_EQ(cases.items().size(), 10U);
  for (const Json& item : cases.items()) {
    SequenceTally tally;
    for (const Json& example : item.at("corpus").items()) {
      tally.add({example.items()[0].as<std::vector<std::int32_t>>(),
                 example.items()[1].as<std::vector<std::vector<std::int32_t>>>()});
    }
    EXPECT_NEAR(tally.bleu(), item.at("bleu").as_number(), 1e-9) << item.dump();
  }
}

}  // namespace
}  // namespace gyre
