#pragma once

#include <optional>
#include <vector>

#include "gyre/layers/loss.hpp"

namespace gyre {

/// Of logits, against labels. Predicts probabilities.
class CrossEntropy final : public Loss {
 public:
  explicit CrossEntropy(const Options& options = {});

  /// With the option "samples", the train side is an estimate. The test side is always exact.
  LossValue operator()(const NeuralVariable& output, const Expr& target) const override;
  Targets targets() const override { return Targets::labels; }
  Expr predict(const Expr& output, bool labels) const override;

 private:
  Expr compute(const Expr& output, const Expr& target) const override;
  Expr weights(const Expr& output, const Expr& target) const override;
  Expr class_weights(const Expr& output) const;

  std::vector<double> class_weights_;
  double label_smoothing_;
  std::optional<std::int64_t> samples_;
  bool balanced_ = false;
};

/// Of logits: one for two labels, or one for each column of numbers from 0 to 1. Predicts probabilities.
class BinaryCrossEntropy final : public Loss {
 public:
  explicit BinaryCrossEntropy(const Options& options = {});

  Targets targets() const override { return Targets::either; }
  bool takes_scaled_targets() const override { return false; }
  std::int64_t output_size(std::int64_t size, bool labels) const override;
  Expr predict(const Expr& output, bool labels) const override;

 private:
  Expr compute(const Expr& output, const Expr& target) const override;

  double positive_weight_ = 1;
  bool balanced_ = false;
};

class MeanSquaredError final : public Loss {
 private:
  Expr compute(const Expr& output, const Expr& target) const override { return square(output - target); }
};

class MeanAbsoluteError final : public Loss {
 private:
  Expr compute(const Expr& output, const Expr& target) const override { return abs(output - target); }
};

class Huber final : public Loss {
 public:
  explicit Huber(const Options& options = {});

 private:
  Expr compute(const Expr& output, const Expr& target) const override;

  double delta_;
};

/// The energy of the error over that of the target, both after the filter `y[t] = x[t] - pre_emphasis * x[t - 1]`.
class ErrorToSignal final : public Loss {
 public:
  explicit ErrorToSignal(const Options& options = {});

  bool takes_scaled_targets() const override { return false; }

 private:
  Expr compute(const Expr& output, const Expr& target) const override;
  Expr weights(const Expr& output, const Expr& target) const override;
  Expr emphasised(const Expr& signal) const;

  double pre_emphasis_;
};

/// The pinball loss, averaged over the quantiles. The output has all columns for the first quantile, then for the next.
/// The prediction has them sorted, so that they never cross.
class Quantile final : public Loss {
 public:
  explicit Quantile(const Options& options = {});

  std::int64_t output_size(std::int64_t size, bool labels) const override;
  Expr predict(const Expr& output, bool labels) const override;
  Expr point_prediction(const Expr& prediction) const override;

 private:
  Expr compute(const Expr& output, const Expr& target) const override;

  std::vector<double> quantiles_;
};

/// The negative log-likelihood of a normal distribution. The output has the means and then the logarithms of the
/// variances; the prediction has the means and then the standard deviations.
class Gaussian final : public Loss {
 public:
  std::int64_t output_size(std::int64_t size, bool /*labels*/) const override { return 2 * size; }
  Expr predict(const Expr& output, bool labels) const override;
  Expr unscaled(const Expr& prediction, const Field& target) const override;
  Expr point_prediction(const Expr& prediction) const override { return split(prediction, 2)[0]; }

 private:
  Expr compute(const Expr& output, const Expr& target) const override;
};

}  // namespace gyre
