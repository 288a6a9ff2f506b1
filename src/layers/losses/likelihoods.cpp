// The textbook forms of these likelihoods subtract logarithms of the gamma function that are far larger than their
// difference, which float32 then loses. So their leading terms are cancelled by hand, and only Stirling's remainder is
// computed.

#include "layers/losses/likelihoods.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "core/graph/node.hpp"
#include "core/numbers/distributions.hpp"
#include "layers/losses/quantiles.hpp"

namespace gyre {
namespace {

/// log Gamma(x) - ((x - 1/2) log x - x + log(2 pi) / 2), to 4e-8. A small argument is first raised by 4.
Expr stirling_remainder(const Expr& x) {
  const Expr is_small = x < 4;
  const Expr small = select(is_small, x, 1);
  const Expr z = select(is_small, x + 4, x);
  const Expr inverse_square = 1 / square(z);
  const Expr series = (1.0 / 12 + inverse_square * (inverse_square / 1260 - 1.0 / 360)) / z;
  const Expr lowered =
      (small + 3.5) * log(small + 4) - (small + 0.5) * log(small) - 4 - log((small + 1) * (small + 2) * (small + 3));
  return series + select(is_small, lowered, 0);
}

/// log(a / b), where `difference` is a - b with all its digits.
Expr log_of_ratio(const Expr& a, const Expr& b, const Expr& difference) {
  const Expr is_near = abs(difference) < 0.5 * b;
  return select(is_near, log1p(select(is_near, difference / b, 0)), log(a) - log(b));
}

/// The standard quantile for 2 degrees of freedom or more. It is smooth in their inverse, so a Chebyshev series of its
/// logarithm has all the digits of float32.
Expr standard_t_quantile(const Expr& degrees, double level) {
  constexpr int terms = 12;
  std::array<double, terms> coefficients{};
  for (int node = 0; node < terms; ++node) {
    const double angle = std::numbers::pi * (node + 0.5) / terms;
    const double value = std::log(std::abs(student_t_quantile(4 / (std::cos(angle) + 1), level)));
    for (int k = 0; k < terms; ++k) coefficients[k] += (k == 0 ? 1 : 2) * value * std::cos(k * angle) / terms;
  }
  // Clenshaw's recurrence.
  const Expr x = 4 / degrees - 1;
  Expr last = zeros_like(x);
  Expr before = last;
  for (int k = terms - 1; k > 0; --k) before = std::exchange(last, coefficients[k] + 2 * x * last - before);
  return (level < 0.5 ? -1 : 1) * exp(coefficients[0] + x * last - before);
}

Expr degrees_of_freedom(const Expr& output) { return 2 + softplus(output); }

/// The mean and the dispersion, kept off zero, where the likelihood has no gradient.
std::pair<Expr, Expr> count_parameters(const Expr& output) {
  const std::vector<Expr> parts = split(output, 2);
  return {exp(parts[0]) + 1e-8, exp(parts[1]) + 1e-8};
}

}  // namespace

StudentT::StudentT(const Options& options) : quantiles_(read_quantiles(options, "The quantiles that are predicted.")) {}

Expr StudentT::predict(const Expr& output, bool /*labels*/) const {
  const std::vector<Expr> parts = split(output, 3);
  const Expr scale = exp(parts[1]);
  const Expr degrees = degrees_of_freedom(parts[2]);
  std::vector<Expr> blocks;
  for (const double level : quantiles_)
    blocks.push_back(level == 0.5 ? parts[0] : parts[0] + scale * standard_t_quantile(degrees, level));
  return concat(blocks);
}

Expr StudentT::point_prediction(const Expr& prediction) const {
  return split(prediction, static_cast<int>(quantiles_.size()))[nearest_to_median(quantiles_)];
}

Expr StudentT::placed(const Expr& output, const Expr& level, const Expr& spread) const {
  const std::vector<Expr> parts = split(output, 3);
  return concat(level + spread * parts[0], parts[1] + log(spread), parts[2]);
}

Expr StudentT::compute(const Expr& output, const Expr& target) const {
  const std::vector<Expr> parts = split(output, 3);
  const Expr half = 0.5 * degrees_of_freedom(parts[2]);
  const Expr normaliser = half * log1p(0.5 / half) + stirling_remainder(half + 0.5) - stirling_remainder(half) -
                          0.5 * (1 + std::log(2 * std::numbers::pi));
  return parts[1] - normaliser + (half + 0.5) * log1p(square((target - parts[0]) * exp(-parts[1])) / (2 * half));
}

NegativeBinomial::NegativeBinomial(const Options& options) {
  read_quantiles(options, "The quantiles that tables of predictions add, and between which coverage counts.");
}

Expr NegativeBinomial::predict(const Expr& output, bool /*labels*/) const {
  const auto [mean, dispersion] = count_parameters(output);
  return concat(mean, sqrt(mean * (1 + dispersion * mean)));
}

Expr NegativeBinomial::placed(const Expr& output, const Expr& level, const Expr& /*spread*/) const {
  const std::vector<Expr> parts = split(output, 2);
  // A series that has been zero so far may not stay so.
  constexpr double least_level = 0.1;
  return concat(parts[0] + log(relu(level) + least_level), parts[1]);
}

Expr NegativeBinomial::compute(const Expr& output, const Expr& target) const {
  const auto [mean, dispersion] = count_parameters(output);
  const Expr successes = 1 / dispersion;
  const Expr negative = check_index(cast(target < 0, int32), 1,
                                    "negative_binomial needs targets of 0 or more; the mark of a negative one");
  const Expr is_positive = target + cast(negative, output.dtype()) > 0;
  const Expr count = select(is_positive, target, 1);
  const Expr total = successes + count;
  const Expr expected = successes + mean;
  const Expr log_probability = successes * log_of_ratio(total, expected, count - mean) +
                               count * log_of_ratio(mean * total, count * expected, successes * (mean - count)) +
                               stirling_remainder(total) - stirling_remainder(successes) - stirling_remainder(count) -
                               0.5 * (log(2 * std::numbers::pi * count) + log1p(count * dispersion));
  return select(is_positive, -log_probability, successes * log1p(mean * dispersion));
}

}  // namespace gyre
