#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/signature/decision_details.hpp"
#include "gyre/core/signature.hpp"
#include "train/evaluation/class_tally.hpp"
#include "train/evaluation/forecast_tally.hpp"
#include "train/evaluation/sequence_metrics.hpp"
#include "train/loop/cluster.hpp"

namespace gyre {

/// What a metric is computed from.
enum class MetricInput : std::uint8_t {
  predicted_labels,
  /// As the former, of classes alone and not of a text's tokens.
  predicted_classes,
  class_probabilities,
  /// The negative log-likelihood of the targets.
  nll,
  predicted_numbers,
  /// The same, and the past of each target's series.
  forecasts,
  /// The whole output, where that gives a distribution.
  distributions,
  decoded_sequences
};

/// Of one class against all others. A share of nothing is 0.
struct ClassScores {
  double count = 0;
  double predictions = 0;
  double precision = 0;
  double recall = 0;
  double f1 = 0;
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
  /// Prepares for `add_classes`, which gets probabilities if it `ranks` or the decision has a threshold.
  void count_classes(const Decision& decision, bool ranks);
  /// As `add`, at the decision's threshold, and also into `classes`.
  void add_classes(const Tensor& predicted, const Tensor& targets, std::span<const float> probabilities);
  ForecastTally& forecasts() { return forecasts_; }
  /// Adds the other ranks' sums.
  void share(Cluster& cluster);

  /// How many of the scored predictions were not finite.
  double not_finite() const { return total(failures) + sequences_.not_finite(); }

  double accuracy() const;
  /// Over the classes that occur as a target or as a prediction.
  double macro_f1() const;
  /// The mean recall of the classes that occur as a target.
  double balanced_accuracy() const;
  /// Of the positive one of two classes. With more, the mean over those that occur and have a value.
  double precision() const;
  double recall() const;
  double f1() const;
  double roc_auc() const;
  double pr_auc() const;
  ClassScores of_class(std::size_t label) const;
  const Decision& decision() const { return decision_; }
  const std::optional<ClassTally>& classes() const { return classes_; }
  double perplexity() const;
  double bits_per_character() const;
  double mse() const;
  double rmse() const;
  double mae() const;
  double scaled_mse() const;
  /// The mean over the columns that vary. NaN if none does.
  double r2() const;
  double error_to_signal() const { return total(squared_error) / total(square); }
  double smape() const { return forecasts_.smape(); }
  double mase() const { return forecasts_.mase(); }
  double crps() const { return forecasts_.crps(); }
  double coverage() const { return forecasts_.coverage(); }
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
  double over_classes(const std::function<double(std::size_t)>& score) const;

  std::size_t width_;
  std::vector<double> offset_;
  std::vector<double> scale_;
  std::vector<double> sums_;
  Decision decision_;
  std::optional<ClassTally> classes_;
  SequenceTally sequences_;
  ForecastTally forecasts_;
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
