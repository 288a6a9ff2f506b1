#include "model/decoding/ctc_search.hpp"

#include <algorithm>
#include <map>

#include "support/backends.hpp"

namespace gyre::testing {
namespace {

using Tokens = std::vector<std::int32_t>;

/// The search with no short cuts: prefixes as they are, and every token tried. With no limit it is exhaustive.
std::vector<std::pair<double, Tokens>> plain_search(const Tensor& frames, std::int64_t row, int steps,
                                                    std::size_t limit) {
  const std::int64_t classes = frames.shape()[2];
  // By prefix and by the last frame's class.
  std::map<Tokens, std::map<std::int32_t, double>> beam{{{}, {{0, 1}}}};
  std::vector<std::pair<double, Tokens>> ranked{{1, {}}};
  for (int step = 0; step < steps; ++step) {
    decltype(beam) next;
    for (const auto& [total, prefix] : ranked) {
      for (const auto& [last, probability] : beam.at(prefix)) {
        for (std::int32_t token = 0; token < classes; ++token) {
          Tokens longer = prefix;
          if (token != 0 && token != last) longer.push_back(token);
          next[longer][token] +=
              probability * frames.values<float>()[(step * frames.shape()[1] + row) * classes + token];
        }
      }
    }
    beam = next;
    ranked.clear();
    for (const auto& [prefix, parts] : beam) {
      ranked.emplace_back(0, prefix);
      for (const auto& part : parts) ranked.back().first += part.second;
    }
    std::ranges::sort(ranked, std::greater());
    ranked.resize(std::min(limit, ranked.size()));
  }
  return ranked;
}

TEST(CtcSearch, ABeamFindsWhatTheBestPathMisses) {
  const Tensor frames = Tensor::of<float>({2, 1, 2}, {0.6F, 0.4F, 0.6F, 0.4F});
  const Hypothesis greedy = ctc_search(frames, {}, {})[0][0];
  EXPECT_EQ(greedy.tokens, Tokens());
  EXPECT_NEAR(std::exp(greedy.score), 0.36, 1e-6);
  const Hypothesis beam = ctc_search(frames, {}, {.beam_size = 2})[0][0];
  EXPECT_EQ(beam.tokens, Tokens{1});
  EXPECT_NEAR(std::exp(beam.score), 0.64, 1e-6);

  const Tensor certain = Tensor::of<float>({5, 1, 3}, {0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1});
  for (const std::int64_t size : {1, 4}) {
    const std::vector<Hypothesis> only = ctc_search(certain, {}, {size, size})[0];
    ASSERT_EQ(only.size(), 1U);
    EXPECT_EQ(only[0].tokens, (Tokens{1, 1, 2}));
    EXPECT_TRUE(std::isnan(ctc_search(Tensor::full(float32, {1, 1, 2}, NAN), {}, {size})[0][0].score));
  }
}

TEST(CtcSearch, EqualsThePlainSearchOfEachRowAlone) {
  std::mt19937 random(1);
  for (const auto& [steps, classes, size] : {std::tuple{5, 3, 1000}, {40, 3, 3}, {12, 9, 2}, {20, 7, 4}}) {
    const Tensor frames = random_tensor(random, float32, {steps, 4, classes}, 0.01, 1);
    const Tokens lengths = {steps, 0, steps - 2, steps};
    const auto rows = ctc_search(frames, lengths, {size, size});
    for (std::int64_t row = 0; row < 4; ++row) {
      const auto expected = plain_search(frames, row, lengths[row], size);
      ASSERT_EQ(rows[row].size(), expected.size());
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(rows[row][i].tokens, expected[i].second);
        EXPECT_NEAR(rows[row][i].score, std::log(expected[i].first), 1e-9);
      }
    }
  }
}

}  // namespace
}  // namespace gyre::testing
