#include "train/evaluation/class_tally.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

namespace gyre {
namespace {

constexpr std::uint32_t key_of_half = std::bit_cast<std::uint32_t>(0.5F);
constexpr std::uint32_t key_of_one = 2 * key_of_half;

/// Grows with the probability, and is as fine near 1 as near 0, so that dropping bits spares both ends.
std::uint32_t ranking_key(float probability) {
  if (probability <= 0) return 0;
  if (probability <= 0.5F) return std::bit_cast<std::uint32_t>(probability);
  return key_of_one - std::bit_cast<std::uint32_t>(1 - std::min(probability, 1.0F));
}

double probability_of_key(std::uint32_t key) {
  if (key <= key_of_half) return std::bit_cast<float>(key);
  return 1 - static_cast<double>(std::bit_cast<float>(key_of_one - std::min(key, key_of_one)));
}

}  // namespace

void ClassRanking::add(float probability, bool is_member) {
  bins_.push_back({ranking_key(probability), is_member ? 1.0 : 0.0, is_member ? 0.0 : 1.0});
  if (bins_.size() >= 2 * capacity_) compact(dropped_bits_);
}

void ClassRanking::compact(int dropped_bits) {
  std::ranges::sort(bins_, {}, &Bin::key);
  for (dropped_bits_ = dropped_bits;; ++dropped_bits_) {
    std::size_t kept = 0;
    for (Bin bin : bins_) {
      bin.key = bin.key >> dropped_bits_ << dropped_bits_;
      if (kept == 0 || bins_[kept - 1].key != bin.key) bins_[kept++] = {bin.key};
      bins_[kept - 1].members += bin.members;
      bins_[kept - 1].others += bin.others;
    }
    bins_.resize(kept);
    if (kept <= capacity_) return;
  }
}

void ClassRanking::share(Cluster& cluster) {
  compact(dropped_bits_);
  if (cluster.size() == 1) return;
  const std::int64_t most_dropped = std::ranges::max(cluster.gather(std::array<std::int64_t, 1>{dropped_bits_}));
  std::vector<std::int64_t> own;
  for (const Bin& bin : bins_)
    own.insert(own.end(), {bin.key, static_cast<std::int64_t>(bin.members), static_cast<std::int64_t>(bin.others)});
  const std::vector<std::int64_t> all = cluster.gather(own);
  bins_.clear();
  for (std::size_t i = 0; i < all.size(); i += 3)
    bins_.push_back(
        {static_cast<std::uint32_t>(all[i]), static_cast<double>(all[i + 1]), static_cast<double>(all[i + 2])});
  compact(static_cast<int>(most_dropped));
}

std::vector<OperatingPoint> ClassRanking::curve() const {
  std::vector<OperatingPoint> points{{.lowest = 1}};
  for (auto bin = bins_.rbegin(); bin != bins_.rend(); ++bin) {
    OperatingPoint& above = points.back();
    above.next_lower = probability_of_key(bin->key + (1U << dropped_bits_) - 1);
    points.push_back(
        {probability_of_key(bin->key), 0, above.true_positives + bin->members, above.false_positives + bin->others});
  }
  points.back().next_lower = -std::numeric_limits<double>::min();
  return points;
}

double ClassRanking::roc_auc() const {
  const std::vector<OperatingPoint> points = curve();
  double area = 0;
  for (std::size_t i = 1; i < points.size(); ++i) {
    area += (points[i].false_positives - points[i - 1].false_positives) *
            (points[i].true_positives + points[i - 1].true_positives) / 2;
  }
  return area / (points.back().true_positives * points.back().false_positives);
}

double ClassRanking::pr_auc() const {
  const std::vector<OperatingPoint> points = curve();
  if (points.back().false_positives == 0) return std::numeric_limits<double>::quiet_NaN();
  double area = 0;
  for (std::size_t i = 1; i < points.size(); ++i) {
    const double found = points[i].true_positives;
    area += (found - points[i - 1].true_positives) * found / (found + points[i].false_positives);
  }
  return area / points.back().true_positives;
}

std::vector<ClassRanking> empty_rankings(std::size_t classes) {
  constexpr std::size_t all_bins = 1'000'000;
  return {classes, ClassRanking(all_bins / classes)};
}

void ClassTally::add(std::span<const std::int32_t> predicted, std::span<const std::int32_t> targets,
                     std::span<const float> probabilities) {
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] < 0) continue;
    ++confusion[targets[i]][predicted[i]];
    for (std::size_t label = 0; label < rankings.size(); ++label) {
      const bool is_member = static_cast<std::size_t>(targets[i]) == label;
      const float worst = is_member ? 0 : 1;
      rankings[label].add(predicted[i] < 0 ? worst : probabilities[i * rankings.size() + label], is_member);
    }
  }
}

}  // namespace gyre
