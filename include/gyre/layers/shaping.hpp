#pragma once

#include <string>
#include <vector>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {
namespace detail {

/// The base of layers that rearrange or join their inputs, and have no parameters.
class ShapingLayer : public Layer {
 public:
  explicit ShapingLayer(const Options& options = {}) : Layer(options) {}

  bool causal() const override { return true; }
  bool has_parameters() const override { return false; }
};

}  // namespace detail

/// Gives the axes after the batch another shape.
class Reshape final : public detail::ShapingLayer {
 public:
  explicit Reshape(const Options& options);

 private:
  bool takes_labels() const override { return true; }
  NeuralVariable compute(const NeuralVariable& x) override;

  Sizes shape_;
};

/// Joins the axes after the batch into one.
class Flatten final : public detail::ShapingLayer {
 public:
  using ShapingLayer::ShapingLayer;

 private:
  bool takes_labels() const override { return true; }
  NeuralVariable compute(const NeuralVariable& x) override;
};

/// Reorders all axes. `[1, 0, 2]` makes a sequence of the rows of images `[batch, height, width]`.
class Transpose final : public detail::ShapingLayer {
 public:
  explicit Transpose(const Options& options);

  bool causal() const override { return order_.size() > 1 && order_[0] == 0 && order_[1] == 1; }

 private:
  bool takes_labels() const override { return true; }
  NeuralVariable compute(const NeuralVariable& x) override;

  std::vector<int> order_;
};

/// Turns each sequence around within its own length.
class Reverse final : public detail::ShapingLayer {
 public:
  using ShapingLayer::ShapingLayer;

  bool causal() const override { return false; }

 private:
  bool takes_labels() const override { return true; }
  NeuralVariable compute(const NeuralVariable& x) override;
};

/// One vector for each sequence: its last step, or the mean or the largest of its steps. Zero for an empty one.
class Pool final : public detail::ShapingLayer {
 public:
  explicit Pool(const Options& options = {});

  bool causal() const override { return false; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  std::string mode_;
};

// Beside a sequence, these three repeat a vector at each step.

/// Joins its inputs along the last axis.
class Concatenate final : public detail::ShapingLayer {
 public:
  using ShapingLayer::ShapingLayer;

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;
};

/// The sum of inputs of one width.
class Add final : public detail::ShapingLayer {
 public:
  using ShapingLayer::ShapingLayer;

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;
};

/// Its first input plus chosen channels of its second. In a config, the second defaults to the model's input.
class Skip final : public detail::ShapingLayer {
 public:
  explicit Skip(const Options& options = {});

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;

  std::vector<std::int64_t> channels_;
};

}  // namespace gyre
