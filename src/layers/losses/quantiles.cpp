#include "layers/losses/quantiles.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace gyre {
namespace {

/// Batcher's odd-even merge sort, whose comparisons are the same for any values.
void sort_elementwise(std::vector<Expr>& values) {
  const std::size_t count = values.size();
  for (std::size_t run = 1; run < count; run *= 2) {
    for (std::size_t gap = run; gap > 0; gap /= 2) {
      for (std::size_t start = gap % run; start + gap < count; start += 2 * gap) {
        for (std::size_t i = start; i < start + gap && i + gap < count; ++i) {
          if (i / (2 * run) != (i + gap) / (2 * run)) continue;
          const Expr lower = minimum(values[i], values[i + gap]);
          values[i + gap] = maximum(values[i], values[i + gap]);
          values[i] = lower;
        }
      }
    }
  }
}

}  // namespace

std::vector<double> read_quantiles(const Options& options, const char* help) {
  std::vector<double> levels = options.get("quantiles", std::vector<double>{0.1, 0.5, 0.9}, help,
                                           {.low = 0, .high = 1, .excludes_low = true, .excludes_high = true});
  if (levels.empty()) options.fail("quantiles", "name at least one");
  return levels;
}

std::size_t nearest_to_median(const std::vector<double>& levels) {
  return std::ranges::min_element(levels, {}, [](double level) { return std::abs(level - 0.5); }) - levels.begin();
}

Expr uncrossed(const Expr& prediction, const std::vector<double>& levels) {
  if (levels.size() == 1) return prediction;
  std::vector<Expr> sorted = split(prediction, static_cast<int>(levels.size()));
  sort_elementwise(sorted);
  std::vector<std::size_t> order(levels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return levels[i]; });
  std::vector<Expr> blocks(levels.size());
  for (std::size_t rank = 0; rank < order.size(); ++rank) blocks[order[rank]] = sorted[rank];
  return concat(blocks);
}

Expr stretched(const Expr& prediction, const std::vector<double>& levels, const Expr& factors) {
  std::vector<Expr> blocks = split(prediction, static_cast<int>(levels.size()));
  const std::size_t middle = nearest_to_median(levels);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const auto at = static_cast<std::int64_t>(i);
    if (i != middle) blocks[i] = blocks[middle] + slice(factors, 0, at, at + 1) * (blocks[i] - blocks[middle]);
  }
  return uncrossed(concat(blocks), levels);
}

}  // namespace gyre
