#include "gyre/layers/convolution.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/ops/convolution.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_kernel = 4096;
constexpr std::int64_t max_spacing = std::int64_t{1} << 20;

std::array<std::int64_t, 2> as_pair(const Options& options, const char* name, const Sizes& values) {
  if (values.size() > 2 || (values.empty() && options.given(name))) {
    options.fail(name, "give one number, or the height and the width");
  }
  if (values.empty()) return {1, 1};
  return {values.front(), values.back()};
}

/// `[out, in, kernel...]` as a matrix for windows that hold all channels of one position, then of the next.
Expr for_windows(const Expr& weight) {
  const Dim& outputs = weight.shape(0);
  return reshape(transpose(reshape(weight, {outputs, weight.shape(1), -1})), {outputs, -1});
}

/// Of `taps` `[steps, batch, channels]`, with `weight` `[out, channels / groups, taps]`.
NeuralVariable convolved(const std::vector<NeuralVariable>& taps, const Expr& weight, std::int64_t groups) {
  if (groups == 1) return linear(concat(taps), for_windows(weight));
  if (weight.shape(0) == groups && weight.shape(1) == 1) return depthwise(taps, weight);
  const Dim& steps = taps[0].train().shape(0);
  const Dim& batch = taps[0].train().shape(1);
  std::vector<NeuralVariable> grouped;
  for (const NeuralVariable& tap : taps) grouped.push_back(reshape(tap, {steps * batch, groups, weight.shape(1)}));
  const Expr matrices = reshape(for_windows(weight), {groups, weight.shape(0) / groups, -1});
  return reshape(linear(concat(grouped), matrices), {steps, batch, weight.shape(0)});
}

}  // namespace

NeuralVariable depthwise(const std::vector<NeuralVariable>& taps, const Expr& weight) {
  const Expr of_taps = transpose(squeeze(weight, 1));
  NeuralVariable total = taps[0] * of_taps[0];
  for (std::int64_t i = 1; i < std::ssize(taps); ++i) total = total + taps[i] * of_taps[i];
  return total;
}

Conv1d::Conv1d(const Options& options)
    : Layer(options),
      size_(read_size(options, "The number of output channels.")),
      kernel_(options.required<std::int64_t>("kernel", "The steps that each output sees.", between(1, max_kernel))),
      stride_(options.get("stride", 1, "The steps from one output to the next.", between(1, max_spacing))),
      dilation_(options.get("dilation", 1, "The steps between those that an output sees.", between(1, max_spacing))),
      groups_(options.get("groups", 1,
                          "Groups of channels; each sees only its own part of the input. With as many as there are "
                          "channels, the convolution is depthwise.",
                          between(1, max_units))),
      padding_(options.get("padding", "same",
                           "Zeros on both sides to keep the length, zeros before the start so that no output sees a "
                           "later step, or none.",
                           one_of({"same", "causal", "valid"}))),
      activation_(read_activation(options, "identity")),
      has_bias_(read_has_bias(options)) {
  if (size_ % groups_ != 0) options.fail("groups", "it must divide the size");
  if (dilation_ * (kernel_ - 1) > max_spacing)
    options.fail("dilation", message("the kernel may span at most ", max_spacing, " steps"));
}

/// `x` after the last `count` steps of earlier calls.
NeuralVariable Conv1d::after_carried_steps(const NeuralVariable& x, std::int64_t count) {
  const Dim& steps = x.train().shape(0);
  const Dim& batch = x.train().shape(1);
  // Like all carried state, it is kept as [batch, width].
  const Carried history = carried("steps", {batch, count * x.dim()});
  const NeuralVariable earlier = transpose(reshape(history.value(), {batch, count, x.dim()}), {1, 0, 2});
  NeuralVariable all = concat({earlier, x.with_lengths({})}, 0);

  NeuralVariable latest;
  if (x.lengths().defined()) {
    const Expr positions = expand_dims(cast(x.lengths(), int64), 1) + x.graph().iota(int64, count);
    const Expr rows = positions * x.graph().value_of(batch) + expand_dims(x.graph().iota(int64, batch), 1);
    latest = gather(reshape(all, {(steps + count) * batch, x.dim()}), rows);
  } else {
    latest = transpose(slice(all, 0, steps, steps + count), {1, 0, 2});
  }
  history.hand_on(reshape(latest, {batch, count * x.dim()}));
  return all;
}

NeuralVariable Conv1d::compute(const NeuralVariable& x) {
  require_sequence(x, "conv1d");
  if (x.dim() % groups_ != 0) fail("conv1d: \"groups\" must divide the input's ", x.dim(), " channels");
  const Dim& steps = x.train().shape(0);
  const std::int64_t span = dilation_ * (kernel_ - 1);
  const std::int64_t lost = padding_ == "valid" ? span : 0;

  NeuralVariable padded = x.with_lengths({});
  if (span > 0 && carries_state() && causal()) {
    padded = after_carried_steps(x, span);
  } else if (span > lost) {
    const std::int64_t before = padding_ == "causal" ? span : span / 2;
    padded = pad(padded, 0, before, span - before);
  }

  const bool keeps_steps = stride_ == 1 && lost == 0;
  const Expr starts =
      keeps_steps ? Expr() : x.graph().iota(int64, (maximum(steps, lost) + (stride_ - 1 - lost)) / stride_) * stride_;
  std::vector<NeuralVariable> taps;
  for (std::int64_t offset = 0; offset <= span; offset += dilation_) {
    taps.push_back(keeps_steps ? slice(padded, 0, offset, steps + offset) : gather(padded, starts + offset));
  }

  const Initializer usual = init::fan_in(x.dim() / groups_ * kernel_);
  NeuralVariable y = convolved(taps, weight("weight", {size_, x.dim() / groups_, kernel_}, usual), groups_);
  if (has_bias_) y = y + bias("bias", {size_}, usual);
  Expr lengths = x.lengths();
  if (lengths.defined() && !keeps_steps) lengths = (maximum(lengths, lost) + (stride_ - 1 - lost)) / stride_;
  return activate(activation_, y).with_lengths(lengths);
}

detail::WindowLayer::WindowLayer(const Options& options, bool tiles)
    : Layer(options),
      kernel_(as_pair(
          options, "kernel",
          options.required<Sizes>("kernel", "The window's side, or its height and width.", between(1, max_kernel)))),
      stride_(tiles ? kernel_ : Pair{1, 1}) {
  const char* help =
      tiles ? "The distance between windows; by default, the kernel." : "The distance between windows; by default 1.";
  if (const auto stride = options.optional<Sizes>("stride", help, between(1, max_spacing))) {
    stride_ = as_pair(options, "stride", *stride);
  }
}

Expr detail::WindowLayer::over_windows(const Expr& x, const Pair& padding,
                                       const std::function<Expr(const Expr&)>& f) const {
  if (x.rank() < 4) {
    fail("this layer needs images [batch, channels, height, width], not ", x, "; put a reshape layer before it");
  }
  Shape shape(x.shape().begin(), x.shape().end() - 3);
  Dim count = 1;
  for (const Dim& size : shape) count = count * size;
  WindowSides sides;
  for (std::size_t side = 0; side < 2; ++side) {
    if (x.shape(static_cast<int>(side) - 2).value() + padding[side] < kernel_[side])
      fail("a kernel of ", kernel_[0], " by ", kernel_[1], " does not fit in the images ", x);
    sides.push_back({stride_[side], 1, padding[side] / 2, padding[side] - padding[side] / 2});
  }
  const Expr windows =
      sliding_windows(reshape(x, {count, x.shape(-3), x.shape(-2), x.shape(-1)}), {kernel_[0], kernel_[1]}, sides);
  const Dim& height = windows.shape(1);
  const Dim& width = windows.shape(2);
  const Expr result = f(reshape(windows, {count, height * width, windows.shape(3), windows.shape(4)}));
  shape.insert(shape.end(), {result.shape(-1), height, width});
  // Written so that the next layer's transpose undoes this one.
  return reshape(transpose(reshape(result, {count, height, width, result.shape(-1)}), {0, 3, 1, 2}), shape);
}

Conv2d::Conv2d(const Options& options)
    : WindowLayer(options, false),
      size_(read_size(options, "The number of output channels.")),
      same_padding_(options.get("padding", "same", "Zeros around the image to keep its size, or none.",
                                one_of({"same", "valid"})) == "same"),
      activation_(read_activation(options, "identity")),
      has_bias_(read_has_bias(options)) {}

Expr Conv2d::compute_tensor(const Expr& x) {
  const auto [height, width] = kernel();
  return over_windows(x, same_padding_ ? Pair{height - 1, width - 1} : Pair{0, 0}, [&](const Expr& windows) {
    const std::int64_t channels = windows.shape(3).value();
    const std::int64_t inputs = channels * windows.shape(2).value();
    const Initializer usual = init::fan_in(inputs);
    const Expr y = linear(reshape(windows, {windows.shape(0), windows.shape(1), inputs}),
                          for_windows(weight("weight", {size_, channels, kernel()[0], kernel()[1]}, usual)));
    return activate(activation_, has_bias_ ? y + bias("bias", {size_}, usual) : y);
  });
}

Pool2d::Pool2d(const Options& options)
    : WindowLayer(options, true),
      takes_mean_(options.get("mode", "max", "What is kept of each window.", one_of({"max", "mean"})) == "mean") {}

Expr Pool2d::compute_tensor(const Expr& x) {
  return over_windows(
      x, {0, 0}, [&](const Expr& windows) { return takes_mean_ ? mean(windows, {2}) : largest_of_windows(windows); });
}

}  // namespace gyre
