#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gyre/core/json.hpp"

namespace gyre {

/// What an output says of each target, where its loss makes several numbers of one. The output holds a block of all
/// the targets for each of these numbers.
class PredictionForm {
 public:
  /// From the built-in loss that a model's config gives the output at this position.
  PredictionForm(const Json& config, std::size_t output);

  /// False for a single number, and for a loss that is not built in.
  bool is_distribution() const { return kind_ != Kind::other; }
  /// The numbers for each target, if `is_distribution`.
  std::int64_t blocks() const { return kind_ == Kind::quantiles ? std::ssize(levels_) : 2; }
  /// The level of each block, if they are quantiles. Else empty.
  std::vector<double> block_levels() const { return kind_ == Kind::quantiles ? levels_ : std::vector<double>(); }

  /// The quantiles that a table adds after the blocks, since the output gives only the parameters.
  std::vector<double> added_levels() const { return kind_ == Kind::counts ? levels_ : std::vector<double>(); }
  /// How the names of a table's columns end, such as "_q0.9": for each of `count` blocks, then for `added_levels`.
  std::vector<std::string> endings(std::int64_t count) const;

  /// The levels of the widest interval. Empty if there is none.
  std::optional<std::pair<double, double>> interval() const;

  // `values` has one target's number from each block.
  /// At one of the loss's levels, or an end of `interval`.
  double quantile(std::span<const double> values, double level) const;
  /// Exact for a distribution that has parameters. For quantiles, twice their mean pinball loss.
  double crps(std::span<const double> values, double observed) const;

 private:
  enum class Kind : std::uint8_t { other, quantiles, normal, counts };

  Kind kind_ = Kind::other;
  std::vector<double> levels_;
  /// For the normal distribution, the upper end of `interval` in deviations.
  double reach_ = 0;
};

}  // namespace gyre
