// Beam search, sampling and forced decoding, for a batch of inputs at once.
//
// Each unfinished hypothesis is one row of the decoder's batch. At each step the decoder scores every row's next token,
// a rule chooses for each input which (row, token) pairs go on, and those are the rows of the next step. `Tree` keeps
// only these back pointers, and reads a hypothesis off them when it writes the end token. The three differ in the rule:
//
//     beam search   `Chooser::most_likely`: the best pairs, as many as the beam has free slots
//     sampling      `Chooser::sampled`: a random token for each row
//     forced        `follow`: the target's next token

#include "model/decoding/search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/messages/message.hpp"
#include "model/decoding/decode.hpp"
#include "model/decoding/sampling.hpp"

namespace gyre {
namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();

/// A hypothesis of the step before, with one more token.
struct Extension {
  std::int32_t row;
  std::int32_t token;
  double log_probability;
};

/// The rows of one input at one step, with the scores of their next tokens.
struct Beam {
  std::size_t input;
  /// The tokens so far.
  std::int64_t length;
  std::int32_t begin;
  std::int32_t end;
  std::span<const Extension> all_rows;
  const Tensor& all_scores;
  /// Best first.
  const std::vector<Hypothesis>& finished;

  std::int32_t tokens() const { return static_cast<std::int32_t>(all_scores.shape()[1]); }
  std::span<const float> scores(std::int32_t row) const {
    return all_scores.values<float>().subspan(static_cast<std::size_t>(row) * tokens(), tokens());
  }
  Extension extended(std::int32_t row, std::int32_t token) const {
    return {row, token, all_rows[row].log_probability + scores(row)[token]};
  }
};

/// The log probability, normalised by the length with the end token.
double score_of(double log_probability, std::int64_t tokens, const DecodeOptions& options) {
  return log_probability / std::pow(static_cast<double>(tokens + 1), options.length_penalty);
}

/// The tree of all hypotheses, which grows by a step at a time. Only unfinished ones are rows of the decoder.
class Tree {
 public:
  using Choose = std::function<std::vector<Extension>(const Beam&)>;

  Tree(std::size_t inputs, std::int32_t end_token, const DecodeOptions& options)
      : end_token_(end_token), options_(options), finished_(inputs) {
    levels_.emplace_back();
    for (std::size_t input = 0; input < inputs; ++input) {
      levels_[0].push_back({static_cast<std::int32_t>(input), end_token, 0});
      inputs_.push_back(input);
    }
  }

  std::vector<std::vector<Hypothesis>> grow(const SearchStep& step, const Choose& choose) {
    while (!inputs_.empty()) add_level(run(step), choose);
    return std::move(finished_);
  }

 private:
  Tensor run(const SearchStep& step) {
    std::vector<std::int32_t> rows;
    std::vector<std::int32_t> tokens;
    for (const Extension& extension : levels_.back()) {
      rows.push_back(extension.row);
      tokens.push_back(extension.token);
    }
    const NextTokens next = step(Tensor::of(rows), Tensor::of(tokens));
    const Tensor& scores = next.log_probabilities;
    const auto has_rows = [&](const Tensor& x) { return x.rank() == 2 && x.shape()[0] == std::ssize(rows); };
    if (!has_rows(scores) || end_token_ < 0 || end_token_ >= scores.shape()[1]) {
      fail("search: for ", rows.size(), " rows and the end token ", end_token_, ", the step gave ", scores.shape());
    }
    if (options_.alignments) {
      if (!has_rows(next.alignment)) fail<InputError>("there are no alignments, as the decoder has no attention");
      alignments_.push_back(next.alignment);
    }
    return scores;
  }

  void add_level(const Tensor& scores, const Choose& choose) {
    std::vector<Extension> level;
    std::vector<std::size_t> inputs;
    for (std::int32_t begin = 0, end = 0; begin < std::ssize(inputs_); begin = end) {
      const std::size_t input = inputs_[begin];
      while (end < std::ssize(inputs_) && inputs_[end] == input) ++end;
      const Beam beam{input, std::ssize(levels_) - 1, begin, end, levels_.back(), scores, finished_[input]};
      const auto own = scores.values<float>().subspan(static_cast<std::size_t>(begin) * beam.tokens(),
                                                      static_cast<std::size_t>(end - begin) * beam.tokens());
      if (std::ranges::any_of(own, [](float x) { return std::isnan(x); })) {
        finished_[input] = {backtrack({begin, end_token_, std::numeric_limits<double>::quiet_NaN()}, beam)};
        continue;
      }
      for (const Extension& extension : choose(beam)) {
        if (extension.token == end_token_) {
          finished_[input].push_back(backtrack(extension, beam));
        } else {
          level.push_back(extension);
          inputs.push_back(input);
        }
      }
      std::ranges::stable_sort(finished_[input], std::greater(), &Hypothesis::score);
    }
    levels_.push_back(std::move(level));
    inputs_ = std::move(inputs);
  }

  Hypothesis backtrack(const Extension& last, const Beam& beam) const {
    Hypothesis hypothesis{.tokens = std::vector<std::int32_t>(beam.length),
                          .score = score_of(last.log_probability, beam.length, options_),
                          .log_probability = last.log_probability,
                          .cut_short = beam.scores(last.row)[end_token_] < std::ranges::max(beam.scores(last.row))};
    const std::int64_t width = options_.alignments ? alignments_[0].shape()[1] : 0;
    if (options_.alignments) hypothesis.alignment = Tensor::zeros(float32, {beam.length + 1, width});
    for (std::int64_t step = beam.length, row = last.row; step >= 0; row = levels_[step--][row].row) {
      if (step > 0) hypothesis.tokens[step - 1] = levels_[step][row].token;
      if (!options_.alignments) continue;
      if (alignments_[step].shape()[1] != width) fail("search: the alignment's width changes from step to step");
      std::ranges::copy(alignments_[step].values<float>().subspan(row * width, width),
                        hypothesis.alignment.mutable_values<float>().begin() + step * width);
    }
    return hypothesis;
  }

  std::int32_t end_token_;
  const DecodeOptions& options_;
  /// The rows of each step.
  std::vector<std::vector<Extension>> levels_;
  std::vector<Tensor> alignments_;
  /// Of each row of the last level, in rising order.
  std::vector<std::size_t> inputs_;
  std::vector<std::vector<Hypothesis>> finished_;
};

/// Chooses the extensions of a beam as the options say.
class Chooser {
 public:
  Chooser(std::span<const std::int64_t> input_lengths, std::int32_t end_token, const DecodeOptions& options,
          std::int64_t longest_target)
      : end_token_(end_token), options_(options) {
    for (const std::int64_t length : input_lengths) {
      if (length < 0 || length > max_decoded_tokens) fail("search: an input has the length ", length);
      if (options.temperature > 0) random_.emplace_back(seed_after(options.seed, std::ssize(limits_)));
      auto limit = static_cast<double>(options.max_length > 0 ? options.max_length : max_decoded_tokens);
      // The margin keeps 1.1 times 10 from being rounded up to 12.
      const double by_ratio = std::ceil(options.max_length_ratio * static_cast<double>(length) - 1e-9);
      if (options.max_length_ratio > 0) limit = std::min(limit, by_ratio);
      limits_.push_back(options.max_length > 0 || options.max_length_ratio > 0
                            ? static_cast<std::int64_t>(limit)
                            : std::max(2 * length + longest_target, options.min_length));
    }
  }

  std::int64_t limit(std::size_t input) const { return limits_[input]; }

  /// A finished hypothesis keeps its slot in the beam, so a beam of one is greedy whatever the length penalty.
  std::vector<Extension> most_likely(const Beam& beam) const {
    const auto free_slots = options_.beam_size - std::ssize(beam.finished);
    const auto is_better = [](const Extension& a, const Extension& b) {
      return std::tie(b.log_probability, a.row, a.token) < std::tie(a.log_probability, b.row, b.token);
    };
    // The best extensions so far, with the worst of them at the front.
    std::vector<Extension> heap;
    for (std::int32_t row = beam.begin; row < beam.end && !is_settled(beam); ++row) {
      const std::span<const float> scores = beam.scores(row);
      for (std::int32_t token = 0; token < std::ssize(scores); ++token) {
        const Extension extension{row, token, beam.all_rows[row].log_probability + scores[token]};
        if (std::ssize(heap) == free_slots && !is_better(extension, heap.front())) continue;
        if (!allows(beam, token) || extension.log_probability == impossible) continue;
        heap.push_back(extension);
        std::ranges::push_heap(heap, is_better);
        if (std::ssize(heap) <= free_slots) continue;
        std::ranges::pop_heap(heap, is_better);
        heap.pop_back();
      }
    }
    std::ranges::sort_heap(heap, is_better);
    if (heap.empty() && beam.finished.empty()) return {beam.extended(beam.begin, end_token_)};
    return heap;
  }

  std::vector<Extension> sampled(const Beam& beam) {
    std::vector<Extension> extensions;
    for (std::int32_t row = beam.begin; row < beam.end; ++row) {
      std::vector<double> weights(beam.scores(row).begin(), beam.scores(row).end());
      for (std::int32_t token = 0; token < beam.tokens(); ++token) {
        if (!allows(beam, token)) weights[token] = impossible;
      }
      const double largest = std::ranges::max(weights);
      for (double& weight : weights) weight = std::exp((weight - largest) / options_.temperature);
      for (std::int64_t i = 0; i < (beam.length == 0 ? options_.best : 1); ++i) {
        const std::int32_t token =
            largest == impossible ? end_token_ : draw(weights, options_.top_k, options_.top_p, random_[beam.input]);
        extensions.push_back(beam.extended(row, token));
      }
    }
    return extensions;
  }

 private:
  bool allows(const Beam& beam, std::int32_t token) const {
    if (beam.length >= limits_[beam.input]) return token == end_token_;
    return token != end_token_ || beam.length >= options_.min_length;
  }

  /// Whether even the first row, which is the likeliest, can no longer get among the best.
  bool is_settled(const Beam& beam) const {
    return std::ssize(beam.finished) >= options_.best &&
           score_of(beam.all_rows[beam.begin].log_probability, limits_[beam.input], options_) <
               beam.finished[options_.best - 1].score;
  }

  std::int32_t end_token_;
  const DecodeOptions& options_;
  std::vector<std::int64_t> limits_;
  std::vector<std::mt19937_64> random_;
};

}  // namespace

std::vector<std::vector<Hypothesis>> search(const SearchStep& step, std::span<const std::int64_t> input_lengths,
                                            std::int32_t end_token, const DecodeOptions& options,
                                            std::int64_t longest_target) {
  check_decode_options(options);
  Chooser chooser(input_lengths, end_token, options, longest_target);
  std::vector<std::vector<Hypothesis>> results =
      Tree(input_lengths.size(), end_token, options).grow(step, [&](const Beam& beam) {
        return options.temperature > 0 ? chooser.sampled(beam) : chooser.most_likely(beam);
      });
  for (std::size_t input = 0; input < results.size(); ++input) {
    results[input].resize(std::min(std::ssize(results[input]), options.best));
    for (Hypothesis& hypothesis : results[input]) {
      hypothesis.cut_short = hypothesis.cut_short && std::ssize(hypothesis.tokens) == chooser.limit(input);
    }
  }
  return results;
}

std::vector<std::vector<Hypothesis>> search(const SearchStep& step, const std::vector<std::int64_t>& input_lengths,
                                            std::int32_t end_token, const DecodeOptions& options) {
  return search(step, input_lengths, end_token, options, /*longest_target=*/100);
}

std::vector<Hypothesis> follow(const SearchStep& step, std::span<const std::vector<std::int32_t>> targets,
                               std::int32_t end_token, const DecodeOptions& options) {
  check_decode_options(options);
  const auto choose = [&](const Beam& beam) {
    const std::vector<std::int32_t>& target = targets[beam.input];
    return std::vector{beam.extended(beam.begin, beam.length < std::ssize(target) ? target[beam.length] : end_token)};
  };
  std::vector<Hypothesis> results;
  for (std::vector<Hypothesis>& one : Tree(targets.size(), end_token, options).grow(step, choose)) {
    results.emplace_back(std::move(one[0])).cut_short = false;
  }
  return results;
}

}  // namespace gyre
