#include "gyre/layers/loss.hpp"

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {
namespace {

/// `target` in the shape that `output` calls for. Nothing is ever broadcast.
Expr fitted_target(const Loss& loss, const Expr& output, const Expr& target) {
  const bool labels = is_integer(target.dtype());
  if (loss.targets() == (labels ? Loss::Targets::numbers : Loss::Targets::labels)) {
    fail("this loss takes ", labels ? "numbers" : "labels", " as targets, not ", target);
  }
  if (output.rank() == 0 || target.rank() != output.rank() - (labels ? 1 : 0)) {
    fail("a loss cannot compare the output ", output, " with the target ", target);
  }
  Shape shape(output.shape().begin(), output.shape().end() - 1);
  if (labels) return require_shape(target, shape, "the loss's target");

  const Dim& columns = target.shape(-1);
  const Dim width =
      columns.is_constant() ? Dim(loss.output_size(columns.value(), false)) : columns * loss.output_size(1, false);
  if (width != output.shape(-1)) {
    fail("the output ", output, " must have width ", width, " for the target ", target, "; a loss never broadcasts");
  }
  shape.push_back(columns);
  return cast(require_shape(target, shape, "the loss's target"), output.dtype());
}

/// `output` with zeros where a target of numbers is absent. It may hold several blocks of the target's columns.
Expr cleared_blocks(const Expr& output, const Expr& present) {
  if (output.shape(-1) == present.shape(-1)) return select(present, output, 0);
  const std::int64_t blocks = output.shape(-1).value() / present.shape(-1).value();
  return select(concat(std::vector<Expr>(static_cast<std::size_t>(blocks), present)), output, 0);
}

}  // namespace

NeuralVariable LossValue::mean() const { return sum / select(weight > 0, weight, 1); }

// Sums `compute` over the targets that are present, and gives what to divide the sum by. Missing targets and padding
// are replaced by zeros before `compute` as well as after it, so that no NaN reaches the gradient.
LossValue Loss::operator()(const NeuralVariable& output, const Expr& target) const {
  const bool labels = is_integer(target.dtype());
  const Expr fitted = fitted_target(*this, output.train(), target);
  // NaN is the one value that is not equal to itself.
  Expr present = labels ? fitted != Field::missing_label : fitted == fitted;  // NOLINT(misc-redundant-expression)
  if (output.lengths().defined()) present = present && (labels ? squeeze(real_steps(output), -1) : real_steps(output));
  const Expr known = select(present, fitted, 0);

  const NeuralVariable values = (labels ? clear_padding(output) : output).with_lengths({});
  const auto summed_loss = [&](const Expr& side) {
    const Expr each = compute(labels ? side : cleared_blocks(side, present), known);
    return sum(select(present, require_shape(each, known.shape(), "the loss of each target"), 0));
  };
  const Expr count = sum(cast(present, int64));
  const Expr shares = weights(output.train(), known);
  return {lift(summed_loss, values), shares.defined() ? sum(select(present, shares, 0)) : cast(count, output.dtype()),
          count};
}

Expr Loss::unscaled(const Expr& prediction, const Field& target) const {
  const auto count = static_cast<int>(prediction.shape(-1).value() / target.width());
  if (count == 1) return target.unscaled(prediction);
  std::vector<Expr> blocks = split(prediction, count);
  for (Expr& block : blocks) block = target.unscaled(block);
  return concat(blocks);
}

}  // namespace gyre
