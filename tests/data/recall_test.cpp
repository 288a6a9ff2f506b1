#include <map>

#include "data/reading.hpp"

namespace gyre::testing {
namespace {

TEST_F(Reading, RecallAsksForEachKeyOnceAndWantsItsValue) {
  load("recall",
       R"("pairs": 3, "keys": 5, "values": 4, "train_examples": 1, "valid_examples": 600, "batch_size": 600)");
  const Batch batch = data.valid->batch(0, 0);
  const auto label_at = [&](const Field& field, std::size_t step, std::size_t row) {
    const std::int32_t label = batch.at(field.name).values<std::int32_t>()[step * 600 + row];
    return label == Field::missing_label ? "" : field.labels.at(label);
  };
  const Field& input = data.signature.inputs[0];
  const Field& target = data.signature.targets[0];
  int asked_in_place = 0;
  std::map<std::string, int> answers;
  for (std::size_t row = 0; row < 600; ++row) {
    std::map<std::string, std::string> pairs;
    for (std::size_t step = 0; step < 6; ++step) ASSERT_EQ(label_at(target, step, row), "");
    for (std::size_t step = 0; step < 6; step += 2) pairs[label_at(input, step, row)] = label_at(input, step + 1, row);
    for (std::size_t step = 6; step < 9; ++step) {
      const auto asked = pairs.extract(label_at(input, step, row));
      ASSERT_FALSE(asked.empty());
      ASSERT_EQ(label_at(target, step, row), asked.mapped());
      ++answers[asked.mapped()];
    }
    asked_in_place += label_at(input, 6, row) == label_at(input, 0, row) ? 1 : 0;
  }
  EXPECT_NEAR(asked_in_place, 200, 40);
  for (const std::string& value : target.labels) EXPECT_NEAR(answers[value], 450, 70) << value;
  expect_refusal("recall", R"("pairs": 3, "keys": 2)", "data.keys");
}

}  // namespace
}  // namespace gyre::testing
