#include "model/decoding/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

void keep_likeliest(std::vector<double>& weights, std::int64_t top_k, double top_p) {
  std::vector<std::size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + (top_k > 0 ? std::min(top_k, std::ssize(order)) : std::ssize(order));
  std::ranges::partial_sort(order, end, {}, [&](std::size_t i) { return std::pair(-weights[i], i); });
  const double total =
      std::accumulate(order.begin(), end, 0.0, [&](double sum, std::size_t i) { return sum + weights[i]; });
  auto dropped = order.begin();
  for (double kept = 0; dropped != end && kept < top_p * total; ++dropped) kept += weights[*dropped];
  for (; dropped != order.end(); ++dropped) weights[*dropped] = 0;
}

}  // namespace

void check_sampling(double temperature, std::int64_t top_k, double top_p) {
  if (!std::isfinite(temperature) || temperature < 0 || top_k < 0) {
    fail<InputError>("the temperature and top-k must be 0 or more");
  }
  if (std::isnan(top_p) || top_p <= 0 || top_p > 1)
    fail<InputError>("top-p must be above 0 and at most 1, not ", top_p);
  if (temperature == 0 && (top_k > 0 || top_p < 1)) {
    fail<InputError>("top-k and top-p act on sampling; give a temperature above 0, such as 1");
  }
}

std::int32_t draw(std::vector<double> weights, std::int64_t top_k, double top_p, std::mt19937_64& random) {
  if (top_k > 0 || top_p < 1) keep_likeliest(weights, top_k, top_p);
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  // The standard's distributions differ between platforms, so none is used.
  const double uniform = static_cast<double>(random() >> 11U) * 0x1p-53;
  return static_cast<std::int32_t>(std::upper_bound(weights.begin(), weights.end() - 1, uniform * weights.back()) -
                                   weights.begin());
}

}  // namespace gyre
