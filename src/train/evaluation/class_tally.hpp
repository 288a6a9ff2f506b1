#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "train/loop/cluster.hpp"

namespace gyre {

/// What is counted at or above one probability of a class.
struct OperatingPoint {
  /// Any threshold above `next_lower`, and up to `lowest`, gives these counts.
  double lowest = 0;
  double next_lower = 0;
  double true_positives = 0;
  double false_positives = 0;
};

/// How one class's probability ranks its examples and all others. Past `capacity` distinct probabilities, neighbours
/// are joined by dropping their last bits, so memory is bounded and the order of the examples has no effect.
class ClassRanking {
 public:
  explicit ClassRanking(std::size_t capacity) : capacity_(capacity) {}

  void add(float probability, bool is_member);
  /// Adds the other ranks' examples. Call it before reading.
  void share(Cluster& cluster);

  /// From the highest probability down. The first point counts nothing, and the last everything.
  std::vector<OperatingPoint> curve() const;
  /// These are NaN unless there are examples both of the class and of others.
  double roc_auc() const;
  /// The average precision: the mean, over the class's examples, of the precision at each one's probability.
  double pr_auc() const;

 private:
  struct Bin {
    std::uint32_t key = 0;
    double members = 0;
    double others = 0;
  };

  /// Sorts the bins, and joins them until they fit and lack at least so many bits.
  void compact(int dropped_bits);

  std::size_t capacity_;
  int dropped_bits_ = 0;
  std::vector<Bin> bins_;
};

/// The confusion matrix and the rankings of an output that predicts classes.
struct ClassTally {
  /// More have no rankings, and `eval` does not print their matrix.
  static constexpr std::int64_t max_classes = 1000;

  /// `probabilities` has a row for each target, or is empty. A predicted label of -1 stands for a row that is not
  /// finite, which ranks as wrong as can be.
  void add(std::span<const std::int32_t> predicted, std::span<const std::int32_t> targets,
           std::span<const float> probabilities);

  /// By target, and then by prediction. It is not shared among ranks.
  std::map<std::int32_t, std::map<std::int32_t, std::int64_t>> confusion;
  /// For each class. The caller makes them, if it will give probabilities.
  std::vector<ClassRanking> rankings;
};

/// For so many classes, within one budget of memory.
std::vector<ClassRanking> empty_rankings(std::size_t classes);

}  // namespace gyre
