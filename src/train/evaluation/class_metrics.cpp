// The part of `Tally` that scores classes.

#include <cmath>

#include "train/evaluation/metrics.hpp"

namespace gyre {

void Tally::count_classes(const Decision& decision, bool ranks) {
  decision_ = decision;
  classes_.emplace();
  if (ranks) classes_->rankings = empty_rankings(width_);
}

void Tally::add_classes(const Tensor& predicted, const Tensor& targets, std::span<const float> probabilities) {
  std::vector<std::int32_t> labels = predicted.to_vector<std::int32_t>();
  for (std::size_t i = 0; decision_.threshold && !probabilities.empty() && i < labels.size(); ++i) {
    if (labels[i] >= 0) labels[i] = decision_.decide(probabilities.subspan(i * width_, width_));
  }
  add(Tensor::of(labels), targets);
  classes_->add(labels, targets.values<std::int32_t>(), probabilities);
}

ClassScores Tally::of_class(std::size_t label) const {
  const double found = at(hits, label);
  const auto share = [&](double part, double whole) { return whole > 0 ? part / whole : 0; };
  return {.count = at(count, label),
          .predictions = at(predictions, label),
          .precision = share(found, at(predictions, label)),
          .recall = share(found, at(count, label)),
          .f1 = share(2 * found, at(count, label) + at(predictions, label))};
}

double Tally::over_classes(const std::function<double(std::size_t)>& score) const {
  if (width_ == 2) return score(static_cast<std::size_t>(decision_.positive));
  double sum = 0;
  double classes = 0;
  for (std::size_t label = 0; label < width_; ++label) {
    const double one = at(count, label) + at(predictions, label) > 0 ? score(label) : std::nan("");
    if (std::isnan(one)) continue;
    sum += one;
    ++classes;
  }
  return sum / classes;
}

double Tally::precision() const {
  return over_classes([&](std::size_t label) { return of_class(label).precision; });
}

double Tally::recall() const {
  return over_classes([&](std::size_t label) { return of_class(label).recall; });
}

double Tally::f1() const {
  return over_classes([&](std::size_t label) { return of_class(label).f1; });
}

double Tally::balanced_accuracy() const {
  double sum = 0;
  double classes = 0;
  for (std::size_t label = 0; label < width_; ++label) {
    sum += of_class(label).recall;
    classes += at(count, label) > 0 ? 1 : 0;
  }
  return sum / classes;
}

double Tally::roc_auc() const {
  return over_classes([&](std::size_t label) { return classes_->rankings.at(label).roc_auc(); });
}

double Tally::pr_auc() const {
  return over_classes([&](std::size_t label) { return classes_->rankings.at(label).pr_auc(); });
}

}  // namespace gyre
