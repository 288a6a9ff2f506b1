#pragma once

#include <cstdint>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

struct Field;

/// A loss over one batch. Sums and weights add up over batches.
struct LossValue {
  NeuralVariable sum;
  /// What the sum is divided by: `count`, unless classes have weights. Of the loss's type.
  Expr weight;
  /// The targets that are present, an int64 scalar. Each element of a row of numbers counts.
  Expr count;

  /// Zero if no target is present.
  NeuralVariable mean() const;
};

/// Compares outputs with targets. The base leaves out padding and missing targets, so a subclass gives only the
/// formula.
class Loss {
 public:
  using Kind = Loss;
  static constexpr const char* kind_name = "loss";

  enum class Targets : std::uint8_t { numbers, labels, either };

  Loss() = default;
  Loss(const Loss&) = delete;
  Loss& operator=(const Loss&) = delete;
  virtual ~Loss() = default;

  /// `output` is `[..., width]`. Labels are integers `[...]`, -1 if missing; numbers are `[..., columns]`, NaN if
  /// missing. A loss on whole sequences replaces this.
  virtual LossValue operator()(const NeuralVariable& output, const Expr& target) const;

  virtual Targets targets() const { return Targets::numbers; }
  /// False if it needs numbers in the data's own units.
  virtual bool takes_scaled_targets() const { return true; }
  /// The output's width, for targets of `size` classes (if `labels`) or columns.
  virtual std::int64_t output_size(std::int64_t size, bool /*labels*/) const { return size; }
  /// What `predict` gives for an output, such as probabilities. For numbers, its width is a multiple of the columns.
  virtual Expr predict(const Expr& output, bool /*labels*/) const { return output; }
  /// Takes a prediction of numbers to the data's units; by default, each block of columns as a target would be.
  virtual Expr unscaled(const Expr& prediction, const Field& target) const;
  /// The part of a prediction that metrics compare with the target.
  virtual Expr point_prediction(const Expr& prediction) const { return prediction; }

 protected:
  /// The loss of each target, in the shape of `target`. Zeros stand in for what is missing.
  virtual Expr compute(const Expr& output, const Expr& target) const = 0;
  /// Each target's share of the divisor; undefined for 1.
  virtual Expr weights(const Expr& /*output*/, const Expr& /*target*/) const { return {}; }
};

}  // namespace gyre
