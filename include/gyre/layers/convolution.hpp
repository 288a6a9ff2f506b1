#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// A convolution along the steps of a sequence.
class Conv1d final : public Layer {
 public:
  explicit Conv1d(const Options& options);

  bool causal() const override { return stride_ == 1 && (padding_ == "causal" || kernel_ == 1); }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;
  NeuralVariable after_carried_steps(const NeuralVariable& x, std::int64_t count);

  std::int64_t size_;
  std::int64_t kernel_;
  std::int64_t stride_;
  std::int64_t dilation_;
  std::int64_t groups_;
  std::string padding_;
  std::string activation_;
  bool has_bias_;
};

namespace detail {

/// The base of layers that slide a window over images.
class WindowLayer : public Layer {
 public:
  bool causal() const override { return true; }

 protected:
  /// Height and width.
  using Pair = std::array<std::int64_t, 2>;

  /// The stride of `tiles` defaults to the kernel, and otherwise to 1.
  WindowLayer(const Options& options, bool tiles);

  const Pair& kernel() const { return kernel_; }
  /// Turns each window into channels by `f`, which maps `[images, windows, kernel positions, channels]` to
  /// `[images, windows, channels]`.
  Expr over_windows(const Expr& x, const Pair& padding, const std::function<Expr(const Expr&)>& f) const;

 private:
  Pair kernel_;
  Pair stride_;
};

}  // namespace detail

/// A convolution over images `[..., channels, height, width]`.
class Conv2d final : public detail::WindowLayer {
 public:
  explicit Conv2d(const Options& options);

 private:
  Expr compute_tensor(const Expr& x) override;

  std::int64_t size_;
  bool same_padding_;
  std::string activation_;
  bool has_bias_;
};

/// The largest value, or the mean, of each window of such images.
class Pool2d final : public detail::WindowLayer {
 public:
  explicit Pool2d(const Options& options);

  bool has_parameters() const override { return false; }

 private:
  Expr compute_tensor(const Expr& x) override;

  bool takes_mean_;
};

}  // namespace gyre
