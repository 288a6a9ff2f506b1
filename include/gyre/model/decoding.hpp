#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "gyre/core/tensor.hpp"

namespace gyre {

/// By default, the likeliest token at each step. CTC takes only the first two options.
struct DecodeOptions {
  /// The hypotheses that a search keeps for each input, up to 1000.
  std::int64_t beam_size = 1;
  /// How many of them are given, up to `beam_size`; or how many are drawn.
  std::int64_t best = 1;
  /// A score is the log probability divided by the length, the end included, to this power.
  double length_penalty = 0;

  /// In tokens, without the end. An upper limit comes first where they clash.
  std::int64_t min_length = 0;
  /// 0 sets no limit. With neither, the limit is twice the input's length plus that of the longest training target.
  std::int64_t max_length = 0;
  /// A limit as a multiple of each input's length, rounded up.
  double max_length_ratio = 0;

  /// Above 0, hypotheses are drawn at random instead. Lower is tamer.
  double temperature = 0;
  /// Draws only among so many of the likeliest tokens; 0 means all.
  std::int64_t top_k = 0;
  /// Then, only among the fewest tokens that together have this probability.
  double top_p = 1;
  /// Each input's draws depend on this and on its position alone.
  std::uint64_t seed = 0;

  /// Whether to fill in `Hypothesis::alignment`.
  bool alignments = false;

  bool operator==(const DecodeOptions&) const = default;
};

struct Hypothesis {
  /// Positions among the target's labels, without the end.
  std::vector<std::int32_t> tokens;
  std::string text;
  /// What hypotheses are ranked by: see `DecodeOptions::length_penalty`. NaN if the model's output was.
  double score = 0;
  /// Of the tokens and the end, at a temperature of 1. For CTC, as far as the search found it.
  double log_probability = 0;
  /// Whether a limit on the length ended it, where the model would rather have gone on.
  bool cut_short = false;
  /// Float32 `[tokens + 1, source steps]`: where attention lay for each token and for the end.
  Tensor alignment;
};

/// What one step of a decoder gives for each row. Both are float32.
struct NextTokens {
  /// `[rows, tokens]`
  Tensor log_probabilities{};
  /// `[rows, source steps]`. Needed only for `DecodeOptions::alignments`.
  Tensor alignment{};
};

/// Runs a decoder for one step, and keeps its state. Both arguments are int32 vectors: row i goes on from row `rows[i]`
/// of the call before, with `tokens[i]`. So the step starts with `select_nbest(state, rows)`. In the first call, `rows`
/// are the inputs and the tokens are the end token.
using SearchStep = std::function<NextTokens(const Tensor& rows, const Tensor& tokens)>;

/// Greedy search, beam search or sampling with a decoder of your own, for inputs of these lengths. Gives each input's
/// hypotheses, best first and without `text`. The longest training target is taken to be 100.
std::vector<std::vector<Hypothesis>> search(const SearchStep& step, const std::vector<std::int64_t>& input_lengths,
                                            std::int32_t end_token, const DecodeOptions& options = {});

}  // namespace gyre
