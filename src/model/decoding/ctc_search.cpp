// Decodes the output of CTC. An alignment has a token or the blank (-) for each frame, and spells what is left once
// repeats are merged and blanks dropped: "aa-ab-" spells "aab". A beam of one takes the likeliest alignment
// (`best_path`). A wider one looks for the likeliest text, whose probability is the sum over all of its alignments
// (`PrefixBeam`).

#include "model/decoding/ctc_search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <unordered_map>

namespace gyre {
namespace {

constexpr std::int32_t blank = 0;
constexpr double log_zero = -std::numeric_limits<double>::infinity();

using Frame = std::span<const float>;

double log_of(Frame frame, std::int32_t token) { return std::log(double{frame[token]}); }

double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == log_zero ? high : high + std::log1p(std::exp(low - high));
}

Hypothesis best_path(const std::vector<Frame>& frames) {
  Hypothesis result;
  std::int32_t before = blank;
  for (const Frame frame : frames) {
    const auto token = static_cast<std::int32_t>(std::ranges::max_element(frame) - frame.begin());
    result.score += log_of(frame, token);
    if (token != blank && token != before) result.tokens.push_back(token);
    before = token;
  }
  return result;
}

/// Keeps the likeliest prefixes, each with the sum over its alignments (Hannun et al., 2014).
class PrefixBeam {
 public:
  explicit PrefixBeam(std::size_t size) : size_(size) {}

  void advance(Frame frame) {
    std::vector<Entry> next = continued(frame);
    const std::vector<std::int32_t> tokens = likeliest_tokens(frame);
    for (const Entry& entry : beam_) {
      for (const std::int32_t token : tokens) {
        const Prefix longer{entry.number, token};
        const auto known = numbers_.find(longer);
        if (known != numbers_.end() && positions_.contains(known->second)) continue;
        next.push_back({longer, 0, log_zero, entry.before(token) + log_of(frame, token)});
      }
    }
    keep_best(std::move(next));
  }

  std::vector<Hypothesis> best(std::size_t count) const {
    std::vector<Hypothesis> result;
    for (const Entry& entry : std::span(beam_).first(std::min(count, beam_.size()))) {
      Hypothesis& hypothesis = result.emplace_back(Hypothesis{.score = entry.in_either});
      for (Prefix at = entry.prefix; at.second != blank; at = prefixes_[at.first])
        hypothesis.tokens.push_back(at.second);
      std::ranges::reverse(hypothesis.tokens);
    }
    return result;
  }

 private:
  /// The number of the prefix that is one token shorter, and the last token.
  using Prefix = std::pair<std::size_t, std::int32_t>;
  static constexpr Prefix empty{0, blank};

  /// With the log probabilities of the alignments that end in a blank, in the last token, and in either.
  struct Entry {
    Prefix prefix;
    std::size_t number;
    double in_blank;
    double in_token;
    double in_either = log_add(in_blank, in_token);

    /// A token is written twice only with a blank between.
    double before(std::int32_t token) const { return token == prefix.second ? in_blank : in_either; }
  };

  /// The beam's own prefixes, one frame later.
  std::vector<Entry> continued(Frame frame) const {
    std::vector<Entry> next;
    for (const Entry& entry : beam_) {
      const auto [shorter, token] = entry.prefix;
      double in_token = entry.in_token;
      if (token != blank && positions_.contains(shorter)) {
        in_token = log_add(in_token, beam_[positions_.at(shorter)].before(token));
      }
      next.push_back({entry.prefix, 0, entry.in_either + log_of(frame, blank), in_token + log_of(frame, token)});
    }
    return next;
  }

  /// No other token can make a new prefix that enters the beam. The one more allows for a prefix's own last token.
  std::vector<std::int32_t> likeliest_tokens(Frame frame) const {
    std::vector<std::int32_t> tokens(frame.size() - 1);
    std::iota(tokens.begin(), tokens.end(), blank + 1);
    const std::size_t count = std::min(tokens.size(), size_ + 1);
    std::ranges::partial_sort(tokens, tokens.begin() + static_cast<std::ptrdiff_t>(count), {},
                              [&](std::int32_t token) { return std::pair(-frame[token], token); });
    tokens.resize(count);
    return tokens;
  }

  void keep_best(std::vector<Entry> entries) {
    const auto end = entries.begin() + static_cast<std::ptrdiff_t>(std::min(size_, entries.size()));
    std::ranges::partial_sort(entries, end, {},
                              [](const Entry& entry) { return std::pair(-entry.in_either, entry.prefix); });
    entries.erase(std::ranges::find(entries.begin() + 1, end, log_zero, &Entry::in_either), entries.end());
    beam_ = std::move(entries);
    positions_.clear();
    for (std::size_t i = 0; i < beam_.size(); ++i) {
      const auto [known, is_new] = numbers_.try_emplace(beam_[i].prefix, prefixes_.size());
      if (is_new) prefixes_.push_back(beam_[i].prefix);
      beam_[i].number = known->second;
      positions_[known->second] = i;
    }
  }

  std::size_t size_;
  std::vector<Entry> beam_{{empty, 0, 0, log_zero}};
  /// Where in the beam the prefix of each number is.
  std::unordered_map<std::size_t, std::size_t> positions_{{0, 0}};
  /// Every prefix that was ever in the beam, so that one which returns has the same number.
  std::vector<Prefix> prefixes_{empty};
  std::map<Prefix, std::size_t> numbers_{{empty, 0}};
};

std::vector<Hypothesis> search(const std::vector<Frame>& frames, const DecodeOptions& options) {
  for (const Frame frame : frames) {
    if (!std::ranges::all_of(frame, [](float p) { return std::isfinite(p) && p >= 0; })) return {{.score = NAN}};
  }
  if (options.beam_size == 1) return {best_path(frames)};
  PrefixBeam beam(options.beam_size);
  for (const Frame frame : frames) beam.advance(frame);
  return beam.best(options.best);
}

}  // namespace

std::vector<std::vector<Hypothesis>> ctc_search(const Tensor& probabilities, std::span<const std::int32_t> lengths,
                                                const DecodeOptions& options) {
  const Sizes& shape = probabilities.shape();
  const std::span<const float> values = probabilities.values<float>();
  std::vector<std::vector<Hypothesis>> rows;
  for (std::int64_t row = 0; row < shape.at(1); ++row) {
    std::vector<Frame> frames;
    for (std::int64_t step = 0; step < shape[0] && (lengths.empty() || step < lengths[row]); ++step) {
      frames.push_back(values.subspan((step * shape[1] + row) * shape.at(2), shape[2]));
    }
    rows.push_back(search(frames, options));
  }
  return rows;
}

}  // namespace gyre
