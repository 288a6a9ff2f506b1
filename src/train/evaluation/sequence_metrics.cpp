#include "train/evaluation/sequence_metrics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

namespace gyre {
namespace {

using NGramCounts = std::map<std::vector<std::int32_t>, std::int64_t>;

NGramCounts count_n_grams(std::span<const std::int32_t> tokens, std::size_t order) {
  NGramCounts counts;
  for (; tokens.size() >= order; tokens = tokens.subspan(1)) {
    const std::span<const std::int32_t> n_gram = tokens.first(order);
    ++counts[{n_gram.begin(), n_gram.end()}];
  }
  return counts;
}

}  // namespace

std::int64_t edit_distance(std::span<const std::int32_t> first, std::span<const std::int32_t> second) {
  std::vector<std::int64_t> row(second.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::int32_t token : first) {
    std::int64_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::int64_t substitution = diagonal + (token == second[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({substitution, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

void SequenceTally::add(const DecodedExample& example) {
  if (example.references.empty()) return;
  ++sums_[examples];
  if (example.not_finite) ++sums_[failures];
  add_edits(example);
  add_n_grams(example);
}

/// Against the nearest reference, and of several such, the longest.
void SequenceTally::add_edits(const DecodedExample& example) {
  std::int64_t fewest = std::numeric_limits<std::int64_t>::max();
  std::size_t length = 0;
  for (const std::vector<std::int32_t>& reference : example.references) {
    const std::int64_t distance = edit_distance(example.hypothesis, reference);
    if (distance > fewest || (distance == fewest && reference.size() < length)) continue;
    fewest = distance;
    length = reference.size();
  }
  if (fewest > 0 || example.not_finite) ++sums_[wrong];
  sums_[edits] += static_cast<double>(fewest);
  sums_[nearest_tokens] += static_cast<double>(length);
}

void SequenceTally::add_n_grams(const DecodedExample& example) {
  const auto closeness = [&](const std::vector<std::int32_t>& reference) {
    return std::pair(std::abs(std::ssize(reference) - std::ssize(example.hypothesis)), reference.size());
  };
  sums_[closest_length] += static_cast<double>(std::ranges::min_element(example.references, {}, closeness)->size());

  for (std::size_t i = 0; i < orders; ++i) {
    NGramCounts reference_counts;
    for (const std::vector<std::int32_t>& reference : example.references) {
      for (const auto& [n_gram, count] : count_n_grams(reference, i + 1)) {
        reference_counts[n_gram] = std::max(reference_counts[n_gram], count);
      }
    }
    for (const auto& [n_gram, count] : count_n_grams(example.hypothesis, i + 1)) {
      sums_[n_grams + i] += static_cast<double>(count);
      sums_[matches + i] += static_cast<double>(std::min(count, reference_counts[n_gram]));
    }
  }
}

double SequenceTally::token_error() const { return sums_[edits] / std::max(1.0, sums_[nearest_tokens]); }

/// Corpus BLEU, from 0 to 100: the geometric mean of the n-gram precisions, times a penalty for short output.
double SequenceTally::bleu() const {
  if (sums_[matches] == 0 || sums_[n_grams + orders - 1] == 0) return 0;
  double log_precisions = 0;
  // The first order with no match counts as half a match, the next as a quarter.
  double smoothed_matches = 1;
  for (std::size_t i = 0; i < orders; ++i) {
    if (sums_[matches + i] == 0) smoothed_matches /= 2;
    log_precisions += std::log((sums_[matches + i] > 0 ? sums_[matches + i] : smoothed_matches) / sums_[n_grams + i]);
  }
  const double log_brevity_penalty = std::min(0.0, 1 - sums_[closest_length] / sums_[n_grams]);
  return 100 * std::exp(log_brevity_penalty + log_precisions / orders);
}

}  // namespace gyre
