#pragma once

#include "gyre/layers/loss.hpp"

namespace gyre {

/// The negative log-likelihood `[batch]` of each row's labels under connectionist temporal classification.
///
/// `logits` are `[steps, batch, classes]`, and class 0 is the blank. `labels` are integers `[label_steps, batch]`, and
/// both lengths are integers `[batch]`. A row whose labels do not fit its steps, or hold a negative one, has an
/// infinite loss and a gradient of zero.
Expr ctc_loss(const Expr& logits, const Expr& lengths, const Expr& labels, const Expr& label_lengths);

/// The mean of `ctc_loss` over the examples for which it is possible. Each row of the target is padded with
/// `Field::missing_label`. Predicts each step's probabilities.
class CTC final : public Loss {
 public:
  LossValue operator()(const NeuralVariable& output, const Expr& target) const override;

  Targets targets() const override { return Targets::labels; }
  Expr predict(const Expr& output, bool /*labels*/) const override { return softmax(output); }

 private:
  Expr compute(const Expr& output, const Expr& target) const override;
};

}  // namespace gyre
