#pragma once

#include <vector>

#include "gyre/layers/loss.hpp"

namespace gyre {

/// The negative log-likelihood of a distribution. Its output has a block of all columns for each parameter, and not
/// all of those are levels.
class Likelihood : public Loss {
 public:
  /// The parameters for a series with this level and spread, given those for a standardised one. Each has a value for
  /// each column, in the units of the loss's targets.
  virtual Expr placed(const Expr& output, const Expr& level, const Expr& spread) const = 0;
};

/// The output has the locations, the logarithms of the scales, and the degrees of freedom less 2 before a softplus. It
/// predicts quantiles, which unlike the moments pass through a transform.
class StudentT final : public Likelihood {
 public:
  explicit StudentT(const Options& options = {});

  std::int64_t output_size(std::int64_t size, bool /*labels*/) const override { return 3 * size; }
  Expr predict(const Expr& output, bool labels) const override;
  Expr point_prediction(const Expr& prediction) const override;
  Expr placed(const Expr& output, const Expr& level, const Expr& spread) const override;

 private:
  Expr compute(const Expr& output, const Expr& target) const override;

  std::vector<double> quantiles_;
};

/// For counts, which it takes as they are. The output has the logarithms of the means m and of the dispersions d, for
/// variances of m + d m m. It predicts the means and then the standard deviations.
class NegativeBinomial final : public Likelihood {
 public:
  explicit NegativeBinomial(const Options& options = {});

  std::int64_t output_size(std::int64_t size, bool /*labels*/) const override { return 2 * size; }
  Expr predict(const Expr& output, bool labels) const override;
  Expr point_prediction(const Expr& prediction) const override { return split(prediction, 2)[0]; }
  Expr placed(const Expr& output, const Expr& level, const Expr& spread) const override;

 private:
  Expr compute(const Expr& output, const Expr& target) const override;
};

}  // namespace gyre
