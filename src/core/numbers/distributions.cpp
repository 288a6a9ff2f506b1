#include "core/numbers/distributions.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace gyre {
namespace {

/// `std::lgamma` writes a global.
double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

/// The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22) and Lentz's method. `rest` is
/// 1 - x, given apart so that it keeps its digits.
double incomplete_beta(double a, double b, double x, double rest) {
  if (x <= 0 || rest <= 0) return x <= 0 ? 0 : 1;
  // The fraction converges quickly only below the mean.
  const bool mirrored = x > (a + 1) / (a + b + 2);
  if (mirrored) {
    std::swap(a, b);
    std::swap(x, rest);
  }
  const auto off_zero = [](double value) { return std::abs(value) < 1e-300 ? 1e-300 : value; };
  double fraction = 1;
  double numerators = 1;
  double denominators = 0;
  for (int n = 1; n < 100'000; ++n) {
    const double m = std::floor(n / 2.0);
    const double term = (n % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m)) * x / ((a + n - 1) * (a + n));
    numerators = off_zero(1 + term / numerators);
    denominators = 1 / off_zero(1 + term * denominators);
    fraction *= numerators * denominators;
    if (n % 2 == 1 && std::abs(numerators * denominators - 1) < 1e-14) break;
  }
  const double front = a * std::log(x) + b * std::log(rest) + log_gamma(a + b) - log_gamma(a) - log_gamma(b);
  const double value = std::exp(front) / (a * fraction);
  return mirrored ? 1 - value : value;
}

/// For a distribution that is symmetric about 0. `tail` gives the probability above a positive number.
template <class Tail>
double symmetric_quantile(double level, const Tail& tail) {
  if (level == 0.5) return 0;
  const double wanted = std::min(level, 1 - level);
  double low = 0;
  double high = 1;
  while (tail(high) > wanted) high *= 2;
  for (int i = 0; i < 60; ++i) (tail((low + high) / 2) > wanted ? low : high) = (low + high) / 2;
  return level < 0.5 ? -high : high;
}

}  // namespace

double normal_quantile(double level) {
  return symmetric_quantile(level, [](double x) { return std::erfc(x / std::numbers::sqrt2) / 2; });
}

double normal_crps(double mean, double deviation, double observed) {
  if (deviation == 0) return std::abs(observed - mean);
  const double z = (observed - mean) / deviation;
  return deviation * (z * std::erf(z / std::numbers::sqrt2) +
                      std::numbers::inv_sqrtpi * (std::numbers::sqrt2 * std::exp(-z * z / 2) - 1));
}

double student_t_quantile(double degrees, double level) {
  return symmetric_quantile(level, [&](double x) {
    return incomplete_beta(degrees / 2, 0.5, degrees / (degrees + x * x), x * x / (degrees + x * x)) / 2;
  });
}

NegativeBinomialDistribution::NegativeBinomialDistribution(double mean, double deviation)
    : mean_(std::max(mean, 1e-30)),
      // float32 cannot tell a smaller excess of the variance from none.
      successes_(mean_ / std::max(deviation * deviation / mean_ - 1, 1e-6)),
      variance_(mean_ + mean_ * mean_ / successes_) {}

double NegativeBinomialDistribution::up_to(double count, double successes) const {
  if (count < 0) return 0;
  return incomplete_beta(successes, count + 1, successes_ / (successes_ + mean_), mean_ / (successes_ + mean_));
}

double NegativeBinomialDistribution::quantile(double level) const {
  if (!std::isfinite(variance_)) return std::numeric_limits<double>::quiet_NaN();
  // Cantelli's inequality bounds it on both sides.
  double below = std::max(-1.0, std::floor(mean_ - std::sqrt(variance_ * (1 - level) / level)) - 1);
  double enough = std::ceil(mean_ + std::sqrt(variance_ * level / (1 - level)));
  for (double middle = 0; (middle = std::floor((below + enough) / 2)) > below && middle < enough;)
    (up_to(middle, successes_) < level ? below : enough) = middle;
  return enough;
}

// It is E|X - observed| - E|X - X'| / 2. The second term is the integral of (1 - |phi|^2) / (2 pi u^2) over u > 0,
// where phi is the characteristic function at 2 atan(u). Over log u that is smooth, so the trapezoid rule needs few
// points.
double NegativeBinomialDistribution::crps(double observed) const {
  if (!std::isfinite(variance_)) return std::numeric_limits<double>::quiet_NaN();
  const double count = std::floor(observed);
  const double distance =
      observed * (2 * up_to(count, successes_) - 1) + mean_ * (1 - 2 * up_to(count - 1, successes_ + 1));
  constexpr double step = 0.5, reach = 16;
  const double first = -reach - std::max(0.0, std::log(variance_ / std::min(successes_, 1.0)) / 2);
  double integral = 0;
  for (int i = 0; first + i * step < reach; ++i) {
    const double u = std::exp(first + i * step);
    integral -= std::expm1(-successes_ * std::log1p(4 * variance_ / successes_ * u * u / (1 + u * u))) / u;
  }
  return distance - integral * step / (2 * std::numbers::pi);
}

}  // namespace gyre
