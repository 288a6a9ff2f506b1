#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "gyre/core/loops.hpp"
#include "gyre/model/decoding.hpp"
#include "gyre/runtime/nested_function.hpp"

namespace gyre::testing {
namespace {

using Tokens = std::vector<std::int32_t>;
using Results = std::vector<std::vector<Hypothesis>>;

/// A distribution over the end and two tokens, which depends on all that went before.
std::vector<float> next_after(const Tokens& history) {
  double mix = 0;
  for (const std::int32_t token : history) mix = 1.7 * mix + token + 0.3;
  const std::vector<double> weights{std::exp(std::sin(mix) - 1), std::exp(2 * std::sin(3 * mix)),
                                    std::exp(std::cos(mix))};
  std::vector<float> result;
  for (const double weight : weights) result.push_back(std::log(weight / (weights[0] + weights[1] + weights[2])));
  return result;
}

/// Each input is a number, with which its history starts.
Results search_from(const Tokens& inputs, const DecodeOptions& options, std::vector<std::int64_t> lengths = {}) {
  std::vector<Tokens> histories;
  for (const std::int32_t input : inputs) histories.push_back({input});
  lengths.resize(inputs.size(), 1);
  const auto step = [&](const Tensor& rows, const Tensor& tokens) {
    std::vector<Tokens> next;
    std::vector<float> scores;
    for (std::int64_t i = 0; i < rows.size(); ++i) {
      next.emplace_back(histories.at(rows.values<std::int32_t>()[i])).push_back(tokens.values<std::int32_t>()[i]);
      std::ranges::copy(next_after(next.back()), std::back_inserter(scores));
    }
    histories = next;
    const Tensor all = Tensor::of<float>({rows.size(), 3}, scores);
    return NextTokens{all, all};
  };
  return search(step, lengths, 0, options);
}

/// Every sequence within the limits, best first.
std::vector<std::pair<double, Tokens>> exhaustive(std::int32_t input, const DecodeOptions& options) {
  std::vector<std::pair<double, Tokens>> all;
  for (int code = 1; code < 2 << options.max_length; ++code) {
    Tokens history{input, 0};
    double total = 0;
    for (int rest = code; rest > 1; rest /= 2) {
      total += next_after(history)[1 + rest % 2];
      history.push_back(1 + rest % 2);
    }
    const Tokens tokens(history.begin() + 2, history.end());
    total = (total + next_after(history)[0]) / std::pow(tokens.size() + 1, options.length_penalty);
    if (std::ssize(tokens) >= options.min_length) all.emplace_back(total, tokens);
  }
  std::ranges::sort(all, std::greater());
  return all;
}

TEST(Search, ABeamOfOneIsGreedy) {
  const Tokens inputs{0, 1, 2, 3, 4, 5, 6, 7};
  const Results plain = search_from(inputs, {.max_length = 6, .alignments = true});
  const Results normalised = search_from(inputs, {.length_penalty = 2, .max_length = 6});
  const Results top_one = search_from(inputs, {.max_length = 6, .temperature = 3, .top_k = 1});
  int cut = 0;
  for (const std::int32_t input : inputs) {
    Tokens history{input, 0};
    std::vector<float> seen;
    for (;;) {
      const std::vector<float> scores = next_after(history);
      std::ranges::copy(scores, std::back_inserter(seen));
      const auto token = static_cast<std::int32_t>(std::ranges::max_element(scores) - scores.begin());
      if (token == 0 || history.size() == 8) {
        EXPECT_EQ(plain[input][0].cut_short, token != 0);
        cut += token != 0 ? 1 : 0;
        break;
      }
      history.push_back(token);
    }
    for (const Results& results : {plain, normalised, top_one}) {
      EXPECT_EQ(results[input][0].tokens, Tokens(history.begin() + 2, history.end()));
    }
    EXPECT_EQ(plain[input][0].alignment.to_vector<float>(), seen);
  }
  EXPECT_GT(cut, 0);
}

TEST(Search, ABeamWiderThanTheSpaceIsExhaustive) {
  for (const double penalty : {0.0, 0.6, 2.0}) {
    for (const auto& [best, min_length] : {std::pair{1, 0}, std::pair{3, 2}, std::pair{40, 0}}) {
      const DecodeOptions options{40, best, penalty, min_length, 4};
      const Results results = search_from({0, 1, 2, 3}, options);
      for (std::int32_t input = 0; input < 4; ++input) {
        const auto all = exhaustive(input, options);
        ASSERT_EQ(results[input].size(), std::min<std::size_t>(best, all.size()));
        for (std::size_t i = 0; i < results[input].size(); ++i) {
          EXPECT_EQ(results[input][i].tokens, all[i].second);
          EXPECT_NEAR(results[input][i].score, all[i].first, 1e-9);
        }
      }
    }
  }
}

TEST(Search, AResultDoesNotDependOnTheOtherInputs) {
  for (const DecodeOptions& options :
       {DecodeOptions{.beam_size = 3, .best = 2, .length_penalty = 1, .min_length = 4, .max_length_ratio = 1.5},
        DecodeOptions{.best = 2, .min_length = 4, .max_length_ratio = 1.5, .temperature = 1, .seed = 5}}) {
    const Results one = search_from({7, 3, 1}, options, {9, 4, 1});
    const Results other = search_from({2, 3}, options, {0, 4});
    for (const int i : {0, 1}) {
      EXPECT_EQ(one[1].at(i).tokens, other[1].at(i).tokens);
      EXPECT_EQ(one[1][i].score, other[1][i].score);
    }
    EXPECT_EQ(one[2][0].tokens.size(), 2);
    EXPECT_EQ(other[0][0].tokens.size(), 0);
  }
}

TEST(Search, DrawsFollowTheTemperatureTopKAndTopP) {
  const auto expect_shares = [](DecodeOptions options, const std::vector<double>& wanted) {
    const auto step = [](const Tensor& rows, const Tensor&) {
      std::vector<float> scores;
      for (std::int64_t i = 0; i < rows.size(); ++i) {
        for (const float p : {0.2F, 0.1F, 0.4F, 0.3F}) scores.push_back(std::log(p));
      }
      return NextTokens{Tensor::of<float>({rows.size(), 4}, scores)};
    };
    options.best = 1000;
    options.max_length = 1;
    std::vector<double> shares(4);
    for (const std::vector<Hypothesis>& draws : search(step, {1, 1, 1, 1}, 0, options)) {
      for (const Hypothesis& drawn : draws) shares[drawn.tokens.empty() ? 0 : drawn.tokens[0]] += 1.0 / 4000;
    }
    for (std::size_t i = 0; i < 4; ++i) EXPECT_NEAR(shares[i], wanted[i], wanted[i] == 0 ? 0 : 0.03) << i;
  };
  expect_shares({.temperature = 1}, {0.2, 0.1, 0.4, 0.3});
  expect_shares({.temperature = 0.5}, {4.0 / 30, 1.0 / 30, 16.0 / 30, 9.0 / 30});
  expect_shares({.temperature = 1, .top_k = 2}, {0, 0, 4.0 / 7, 3.0 / 7});
  expect_shares({.temperature = 1, .top_p = 0.75}, {2.0 / 9, 0, 4.0 / 9, 3.0 / 9});
  expect_shares({.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 0, 4.0 / 7, 3.0 / 7});
  expect_shares({.min_length = 1, .temperature = 1}, {0, 1.0 / 8, 4.0 / 8, 3.0 / 8});
}

TEST(Search, TheManualsDecoderWithANestedState) {
#include "sequences_search.inc"
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].at(0).tokens, Tokens({1, 1}));
  EXPECT_EQ(found[1].at(0).tokens, Tokens({1, 1, 1, 1}));
}

}  // namespace
}  // namespace gyre::testing
