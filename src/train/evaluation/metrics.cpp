#include "train/evaluation/metrics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {
namespace {

constexpr std::array metrics{
    Metric{"accuracy", MetricInput::predicted_labels, true, &Tally::accuracy},
    Metric{"macro_f1", MetricInput::predicted_labels, true, &Tally::macro_f1},
    Metric{"balanced_accuracy", MetricInput::predicted_classes, true, &Tally::balanced_accuracy},
    Metric{"precision", MetricInput::predicted_classes, true, &Tally::precision},
    Metric{"recall", MetricInput::predicted_classes, true, &Tally::recall},
    Metric{"f1", MetricInput::predicted_classes, true, &Tally::f1},
    Metric{"roc_auc", MetricInput::class_probabilities, true, &Tally::roc_auc},
    Metric{"pr_auc", MetricInput::class_probabilities, true, &Tally::pr_auc},
    Metric{"perplexity", MetricInput::nll, false, &Tally::perplexity},
    Metric{"bits_per_character", MetricInput::nll, false, &Tally::bits_per_character},
    Metric{"mse", MetricInput::predicted_numbers, false, &Tally::mse},
    Metric{"rmse", MetricInput::predicted_numbers, false, &Tally::rmse},
    Metric{"mae", MetricInput::predicted_numbers, false, &Tally::mae},
    Metric{"scaled_mse", MetricInput::predicted_numbers, false, &Tally::scaled_mse},
    Metric{"r2", MetricInput::predicted_numbers, true, &Tally::r2},
    Metric{"error_to_signal", MetricInput::predicted_numbers, false, &Tally::error_to_signal},
    Metric{"smape", MetricInput::forecasts, false, &Tally::smape},
    Metric{"mase", MetricInput::forecasts, false, &Tally::mase},
    Metric{"crps", MetricInput::distributions, false, &Tally::crps},
    Metric{"coverage", MetricInput::distributions, true, &Tally::coverage},
    Metric{"sequence_error", MetricInput::decoded_sequences, false, &Tally::sequence_error},
    Metric{"token_error", MetricInput::decoded_sequences, false, &Tally::token_error},
    Metric{"bleu", MetricInput::decoded_sequences, true, &Tally::bleu},
};

std::string without_output(const std::string& name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

Tally::Tally(const Field& target)
    : width_(static_cast<std::size_t>(target.width())),
      offset_(target.offset),
      scale_(target.scale),
      sums_((square + 1) * width_) {
  offset_.resize(width_, 0);
  scale_.resize(width_, 1);
}

void Tally::add_labels(std::span<const std::int32_t> predicted, std::span<const std::int32_t> targets) {
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const auto target = static_cast<std::size_t>(targets[i]);
    const auto guess = static_cast<std::size_t>(predicted[i]);
    if (target >= width_) continue;
    ++at(count, target);
    ++(guess < width_ ? at(predictions, guess) : at(failures, target));
    if (guess == target) ++at(hits, target);
  }
}

void Tally::add_nll(double summed, double targets) {
  at(nll, 0) += summed;
  at(nll_count, 0) += targets;
}

void Tally::add_number(std::size_t column, double predicted, double target) {
  if (std::isnan(target)) return;
  const double difference = predicted - target;
  const double centred = target - offset_[column];
  ++at(count, column);
  if (!std::isfinite(predicted)) ++at(failures, column);
  at(error, column) += std::abs(difference);
  at(squared_error, column) += difference * difference;
  at(value, column) += centred;
  at(centred_square, column) += centred * centred;
  at(square, column) += target * target;
}

void Tally::add_numbers(std::span<const float> predicted, std::span<const float> targets) {
  for (std::size_t i = 0; i < targets.size(); ++i) add_number(i % width_, predicted[i], targets[i]);
}

void Tally::add_numbers(std::span<const double> predicted, std::span<const double> targets) {
  for (std::size_t i = 0; i < targets.size(); ++i) add_number(i % width_, predicted[i], targets[i]);
}

void Tally::add(const Tensor& predicted, const Tensor& targets) {
  if (predicted.size() != targets.size()) {
    fail<InputError>("The model predicts ", predicted.shape(), " for targets of shape ", targets.shape());
  }
  if (targets.dtype() == int32) {
    add_labels(predicted.values<std::int32_t>(), targets.values<std::int32_t>());
  } else if (targets.dtype() == float64) {
    add_numbers(predicted.values<double>(), targets.values<double>());
  } else {
    add_numbers(predicted.values<float>(), targets.values<float>());
  }
}

void Tally::share(Cluster& cluster) {
  cluster.sum(std::span(sums_));
  if (classes_) std::ranges::for_each(classes_->rankings, [&](ClassRanking& ranking) { ranking.share(cluster); });
  cluster.sum(sequences_.sums());
  cluster.sum(forecasts_.sums());
}

double Tally::total(Sum sum) const {
  double result = 0;
  for (std::size_t column = 0; column < width_; ++column) result += at(sum, column);
  return result;
}

double Tally::accuracy() const { return total(hits) / total(count); }

double Tally::macro_f1() const {
  double sum = 0;
  double classes = 0;
  for (std::size_t label = 0; label < width_; ++label) {
    const double mentions = at(count, label) + at(predictions, label);
    if (mentions == 0) continue;
    sum += 2 * at(hits, label) / mentions;
    ++classes;
  }
  return sum / classes;
}

double Tally::perplexity() const { return std::exp(total(nll) / total(nll_count)); }
double Tally::bits_per_character() const { return total(nll) / total(nll_count) / std::numbers::ln2; }
double Tally::mse() const { return total(squared_error) / total(count); }
double Tally::rmse() const { return std::sqrt(mse()); }
double Tally::mae() const { return total(error) / total(count); }

double Tally::scaled_mse() const {
  double sum = 0;
  for (std::size_t column = 0; column < width_; ++column) {
    sum += at(squared_error, column) / (scale_[column] * scale_[column]);
  }
  return sum / total(count);
}

double Tally::r2() const {
  double sum = 0;
  double columns = 0;
  for (std::size_t column = 0; column < width_; ++column) {
    if (at(count, column) == 0) continue;
    const double spread = at(centred_square, column) - at(value, column) * at(value, column) / at(count, column);
    // What is left of a constant column's spread is rounding, which grows with the number of terms.
    if (spread <= std::max(1e-13, 4e-16 * at(count, column)) * at(centred_square, column)) continue;
    ++columns;
    sum += 1 - at(squared_error, column) / spread;
  }
  return sum / columns;
}

std::span<const Metric> all_metrics() { return metrics; }

std::string check_metric_name(const std::string& name) {
  std::vector<std::string> names{"loss"};
  for (const Metric& metric : metrics) names.emplace_back(metric.name);
  if (std::ranges::find(names, without_output(name)) != names.end()) return {};
  return message("unknown metric ", in_quotes(name), "; ", suggestion(without_output(name), names));
}

double as_cost(const std::string& name, double score) {
  const auto* metric = std::ranges::find(metrics, without_output(name), &Metric::name);
  return metric != metrics.end() && metric->higher_is_better ? -score : score;
}

}  // namespace gyre
