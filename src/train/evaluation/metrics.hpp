#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/signature.hpp"
#include "train/evaluation/sequence_metrics.hpp"
#include "train/loop/cluster.hpp"

namespace gyre {

/// What a metric is computed from.
enum class MetricInput : std::uint8_t {
  predicted_labels,
  /// The negative log-likelihood of the targets.
  nll,
  predicted_numbers,
  decoded_sequences
};

/// The accumulator of one output's metrics: sums over its targets, from which all of them follow. Missing targets are
/// left out.
class Tally {
 public:
  explicit Tally(const Field& target);

  /// A predicted label of -1 stands for probabilities that are not finite, and is wrong.
  void add_labels(std::span<const std::int32_t> predicted, std::span<const std::int32_t> targets);
  /// `summed` is the negative log-likelihood of so many `targets`, in nats.
  void add_nll(double summed, double targets);
  void add_numbers(std::span<const float> predicted, std::span<const float> targets);
  void add_numbers(std::span<const double> predicted, std::span<const double> targets);
  /// Either, by the targets' type.
  void add(const Tensor& predicted, const Tensor& targets);
  void add_sequence(const DecodedExample& example) { sequences_.add(example); }
  /// Adds the other ranks' sums.
  void share(Cluster& cluster);

  /// How many of the scored predictions were not finite.
  double not_finite() const { return total(failures) + sequences_.not_finite(); }

  double accuracy() const;
  /// Over the classes that occur as a target or as a prediction.
  double macro_f1() const;
  double perplexity() const;
  double bits_per_character() const;
  double mse() const;
  double rmse() const;
  double mae() const;
  double scaled_mse() const;
  /// The mean over the columns that vary. NaN if none does.
  double r2() const;
  double error_to_signal() const { return total(squared_error) / total(square); }
  double sequence_error() const { return sequences_.sequence_error(); }
  double token_error() const { return sequences_.token_error(); }
  double bleu() const { return sequences_.bleu(); }

 private:
  /// Each has an element per class or column. `value` and `centred_square` are measured from the column's offset.
  enum Sum : std::uint8_t {
    count,
    hits,
    predictions,
    nll,
    nll_count,
    error,
    squared_error,
    failures,
    value,
    centred_square,
    square
  };

  double& at(Sum sum, std::size_t column) { return sums_[sum * width_ + column]; }
  double at(Sum sum, std::size_t column) const { return sums_[sum * width_ + column]; }
  /// Over all classes or columns.
  double total(Sum sum) const;
  void add_number(std::size_t column, double predicted, double target);

  std::size_t width_;
  std::vector<double> offset_;
  std::vector<double> scale_;
  std::vector<double> sums_;
  SequenceTally sequences_;
};

struct Metric {
  std::string_view name;
  MetricInput input;
  bool higher_is_better;
  double (Tally::*compute)() const;
};

std::span<const Metric> all_metrics();

/// Empty for "loss" or a metric's name, with or without an output's name and a dot before it. Else the problem.
std::string check_metric_name(const std::string& name);

/// A score as a cost: negated if higher is better.
double as_cost(const std::string& name, double score);

}  // namespace gyre
