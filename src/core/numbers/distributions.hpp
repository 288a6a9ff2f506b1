#pragma once

// The distributions that losses predict, on plain numbers.
namespace gyre {

double normal_quantile(double level);
/// The continuous ranked probability score: the integral over x of (F(x) - [x >= observed])^2.
double normal_crps(double mean, double deviation, double observed);

/// Of the standard Student-t distribution, with more than 1 degree of freedom.
double student_t_quantile(double degrees, double level);

/// Counts whose variance is at least their mean. Where the two are equal, it is Poisson's distribution.
class NegativeBinomialDistribution {
 public:
  NegativeBinomialDistribution(double mean, double deviation);

  /// The least count at which the distribution function reaches `level`.
  double quantile(double level) const;
  double crps(double observed) const;

 private:
  /// The probability of at most `count`, with `successes` in the place of the distribution's own.
  double up_to(double count, double successes) const;

  double mean_;
  /// The variance is `mean_ + mean_ * mean_ / successes_`.
  double successes_;
  double variance_;
};

}  // namespace gyre
