#pragma once

#include "gyre/core/signature.hpp"
#include "gyre/layers/shaping.hpp"
#include "layers/network/layer_graph.hpp"

// The layers that forecasting needs. A forecast is one row: all columns of the next step, then of the one after.
namespace gyre {

/// Joins each run of steps into one wider step. The last, or else the first, may be filled up with zeros.
class Segments final : public detail::ShapingLayer {
 public:
  explicit Segments(const Options& options);

  bool causal() const override { return false; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  std::int64_t steps_;
  bool aligns_end_;
};

/// Joins the last steps of each sequence into one vector, oldest first. Zeros stand for those before its start.
class LastSteps final : public detail::ShapingLayer {
 public:
  explicit LastSteps(const Options& options);

  bool causal() const override { return false; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  std::int64_t steps_;
};

/// Runs its layers on windows whose level is removed, and gives the level back to their output.
class WindowNorm final : public LayerGroup {
 public:
  /// The output is `inner * spread + level`, but for a constant window, whose spread stands here as 1.
  struct Parts {
    NeuralVariable inner;
    NeuralVariable level;
    NeuralVariable spread;
  };

  WindowNorm(const Options& options, const Registry& registry);

  bool causal() const override { return false; }
  /// Of the last call.
  const Parts& parts() const { return parts_; }

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;

  std::string center_;
  bool scales_;
  Sizes channels_;
  Parts parts_;
};

/// Runs its layers on each column as a sequence of its own, with the same weights.
class EachColumn final : public LayerGroup {
 public:
  EachColumn(const Options& options, const Registry& registry) : LayerGroup(options, registry) {}

  bool causal() const override { return false; }
  /// A column's share is known only once the input is.
  void set_output_size(std::int64_t size) override { output_size_ = size; }

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;

  std::int64_t output_size_ = 0;
};

/// For a layer that leads from a table's inputs to its targets. If it is one of these, throws unless the columns that
/// it takes for the predicted ones are the targets. Widths alone may agree by chance.
void check_forecast_columns(const Options& layer, const Signature& signature);

}  // namespace gyre
