#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace gyre {

/// What a model wrote for one input, and each right answer. None holds a start or an end token.
struct DecodedExample {
  std::vector<std::int32_t> hypothesis;
  /// A token that the model does not know is negative, and so matches nothing.
  std::vector<std::vector<std::int32_t>> references;
  /// The model's probabilities were NaN. It then counts as wrong, with nothing written.
  bool not_finite = false;
};

/// The fewest insertions, deletions and substitutions that turn one into the other.
std::int64_t edit_distance(std::span<const std::int32_t> first, std::span<const std::int32_t> second);

/// Sums over decoded examples, from which the metrics of whole sequences follow.
class SequenceTally {
 public:
  /// An example with no reference is left out.
  void add(const DecodedExample& example);
  /// They add up over ranks.
  std::span<double> sums() { return sums_; }

  double not_finite() const { return sums_[failures]; }
  /// The share of the examples that equal none of their references.
  double sequence_error() const { return sums_[wrong] / sums_[examples]; }
  /// The edits to each example's nearest reference (the longest of equally near ones), over those references' tokens.
  double token_error() const;
  /// From 0 to 100, as sacreBLEU gives it for tokenised text: four orders and exponential smoothing.
  double bleu() const;

 private:
  static constexpr std::size_t orders = 4;
  /// `matches` and `n_grams` each start an element per order.
  enum Sum : std::uint8_t {
    examples,
    wrong,
    failures,
    edits,
    nearest_tokens,
    closest_length,
    matches,
    n_grams = matches + orders
  };

  void add_edits(const DecodedExample& example);
  void add_n_grams(const DecodedExample& example);

  std::array<double, n_grams + orders> sums_{};
};

}  // namespace gyre
