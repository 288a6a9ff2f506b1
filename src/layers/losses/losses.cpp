#include "gyre/layers/losses.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/signature.hpp"
#include "layers/losses/quantiles.hpp"
#include "layers/losses/sampled_softmax.hpp"

namespace gyre {
namespace {

/// The element of each row of `values` that `labels` names. With no gather, this fuses with the work on the row.
Expr picked(const Expr& values, const Expr& labels) {
  return sum(select(values.graph().iota(labels.dtype(), values.shape(-1)) == expand_dims(labels, -1), values, 0), {-1},
             true);
}

/// For an option that holds numbers or that word.
bool says_balanced(const Options& options, const char* name, const Json& value) {
  if (value.is_string() && value != Json("balanced")) options.fail(name, R"(expected numbers, or "balanced")");
  return value.is_string();
}

/// A network of a config replaces such a loss by one with numbers, once the classes are counted.
[[noreturn]] void refuse_uncounted() {
  fail(R"("balanced" weights come from the data of a config; in C++, give numbers)");
}

}  // namespace

CrossEntropy::CrossEntropy(const Options& options) {
  const std::optional<Json> given = options.optional<Json>(
      "class_weights",
      R"(A weight for each class, in the order of the labels; or "balanced", so that all count alike.)");
  balanced_ = given && says_balanced(options, "class_weights", *given);
  if (given && !balanced_) class_weights_ = *options.optional<std::vector<double>>("class_weights", "", at_least(0));
  label_smoothing_ =
      options.get("label_smoothing", 0.0, "The share of each target that is spread over all classes.", fraction());
  samples_ = options.optional<std::int64_t>(
      "samples", "Trains against this many classes, drawn for each batch, and not all. Scores stay exact.",
      at_least(1));
  if (samples_ && label_smoothing_ != 0)
    options.fail("samples", "label_smoothing needs all classes; remove one of them");
}

LossValue CrossEntropy::operator()(const NeuralVariable& output, const Expr& target) const {
  LossValue value = Loss::operator()(output, target);
  if (!samples_) return value;
  const Expr& logits = output.train();
  const Expr fitted = require_shape(target, {logits.shape().begin(), logits.shape().end() - 1}, "the loss's target");
  Expr present = fitted != Field::missing_label;
  if (output.lengths().defined()) present = present && squeeze(real_steps(output), -1);
  const Expr labels = check_index(select(present, fitted, 0), logits.shape(-1), "cross_entropy: a label");
  Expr losses = sampled_cross_entropy(logits, labels, *samples_, target.node()->attributes.text);
  if (!class_weights_.empty()) losses = losses * weights(logits, labels);
  value.sum = NeuralVariable(sum(select(present, losses, 0)), value.sum.test());
  return value;
}

Expr CrossEntropy::class_weights(const Expr& output) const {
  if (output.shape(-1) != std::ssize(class_weights_)) {
    fail("there are ", class_weights_.size(), " class_weights for ", output.shape(-1), " classes");
  }
  return output.graph().constant(Tensor::of(class_weights_).cast(output.dtype()));
}

Expr CrossEntropy::weights(const Expr& output, const Expr& target) const {
  return class_weights_.empty()
             ? Expr()
             : gather(class_weights(output), check_index(target, output.shape(-1), "cross_entropy: a label"));
}

Expr CrossEntropy::compute(const Expr& output, const Expr& target) const {
  if (balanced_) refuse_uncounted();
  const Expr labels = check_index(target, output.shape(-1), "cross_entropy: a label");
  const Expr normaliser = log_sum_exp(output);
  Expr loss = squeeze(normaliser - picked(output, labels), -1);
  if (!class_weights_.empty()) loss = loss * weights(output, target);
  if (label_smoothing_ == 0) return loss;
  const Expr of_each_class =
      class_weights_.empty() ? normaliser - output : (normaliser - output) * class_weights(output);
  return (1 - label_smoothing_) * loss + label_smoothing_ * mean(of_each_class, {-1});
}

Expr CrossEntropy::predict(const Expr& output, bool /*labels*/) const { return softmax(output); }

BinaryCrossEntropy::BinaryCrossEntropy(const Options& options) {
  const Json given =
      options.get("positive_weight", Json(1.0),
                  R"(The factor on the loss of positive targets; or "balanced", so that both classes count alike.)");
  balanced_ = says_balanced(options, "positive_weight", given);
  if (!balanced_) positive_weight_ = options.get("positive_weight", 1.0, "", above(0));
}

std::int64_t BinaryCrossEntropy::output_size(std::int64_t size, bool labels) const {
  if (labels && size != 2) fail("binary_cross_entropy needs two labels, and there are ", size, "; use cross_entropy");
  return labels ? 1 : size;
}

Expr BinaryCrossEntropy::predict(const Expr& output, bool labels) const {
  return labels ? concat(sigmoid(-output), sigmoid(output)) : sigmoid(output);
}

Expr BinaryCrossEntropy::compute(const Expr& output, const Expr& target) const {
  if (balanced_) refuse_uncounted();
  const bool labels = is_integer(target.dtype());
  if (labels && output.shape(-1) != 1) fail("binary_cross_entropy takes one logit for two labels, not ", output);
  const Expr logit = labels ? squeeze(output, -1) : output;
  const Expr positive = cast(target, output.dtype());
  // Outside this range the loss has no lower bound.
  const Expr outside = check_index(cast(positive < 0 || positive > 1, int32), 1,
                                   "binary_cross_entropy needs targets from 0 to 1; the mark of one outside them");
  const Expr share = positive + cast(outside, output.dtype());
  return positive_weight_ * share * softplus(-logit) + (1 - share) * softplus(logit);
}

Huber::Huber(const Options& options)
    : delta_(options.get("delta", 1.0, "The error at which the loss turns from quadratic to linear.", above(0))) {}

Expr Huber::compute(const Expr& output, const Expr& target) const {
  const Expr error = abs(output - target);
  return select(error < delta_, 0.5 * square(error), delta_ * (error - 0.5 * delta_));
}

ErrorToSignal::ErrorToSignal(const Options& options)
    : pre_emphasis_(options.get("pre_emphasis", 0.85,
                                "The share of the sample before that is subtracted first, which stresses the treble.",
                                between(0, 1))) {}

Expr ErrorToSignal::emphasised(const Expr& signal) const {
  if (pre_emphasis_ == 0) return signal;
  if (signal.rank() != 3) fail("pre_emphasis needs a sequence [steps, batch, channels], not ", signal, "; set it to 0");
  return signal - pre_emphasis_ * slice(pad(signal, 0, 1, 0), 0, 0, signal.shape(0));
}

Expr ErrorToSignal::compute(const Expr& output, const Expr& target) const {
  return square(emphasised(output - target));
}

Expr ErrorToSignal::weights(const Expr& /*output*/, const Expr& target) const {
  // A floor of -100 dB keeps the ratio finite in silence.
  return square(emphasised(target)) + 1e-10;
}

Quantile::Quantile(const Options& options) : quantiles_(read_quantiles(options, "The quantiles that are predicted.")) {}

std::int64_t Quantile::output_size(std::int64_t size, bool /*labels*/) const { return size * std::ssize(quantiles_); }

Expr Quantile::predict(const Expr& output, bool /*labels*/) const { return uncrossed(output, quantiles_); }

Expr Quantile::point_prediction(const Expr& prediction) const {
  return split(prediction, static_cast<int>(quantiles_.size()))[nearest_to_median(quantiles_)];
}

Expr Quantile::compute(const Expr& output, const Expr& target) const {
  const std::vector<Expr> blocks = split(output, static_cast<int>(quantiles_.size()));
  Expr total;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const Expr error = target - blocks[i];
    const Expr loss = maximum(quantiles_[i] * error, (quantiles_[i] - 1) * error);
    total = i == 0 ? loss : total + loss;
  }
  return total / static_cast<double>(blocks.size());
}

Expr Gaussian::predict(const Expr& output, bool /*labels*/) const {
  const std::vector<Expr> parts = split(output, 2);
  return concat(parts[0], exp(0.5 * parts[1]));
}

Expr Gaussian::unscaled(const Expr& prediction, const Field& target) const {
  const std::vector<Expr> parts = split(prediction, 2);
  Field spread = target;
  std::ranges::fill(spread.offset, 0.0);
  return concat(target.unscaled(parts[0]), abs(spread.unscaled(parts[1])));
}

Expr Gaussian::compute(const Expr& output, const Expr& target) const {
  const std::vector<Expr> parts = split(output, 2);
  return 0.5 * (std::log(2 * std::numbers::pi) + parts[1] + square(target - parts[0]) * exp(-parts[1]));
}

}  // namespace gyre
