#pragma once

#include <optional>
#include <string>

#include "gyre/layers/recurrent.hpp"

// Parameters have PyTorch's names, shapes and gate order. The options are listed in the config reference.
namespace gyre {

/// Elman's network. With "relu" and the recurrent initializer `identity`, it is the IRNN of Le et al. (2015).
class RNN final : public RecurrentLayer {
 public:
  explicit RNN(const Options& options);
  explicit RNN(std::int64_t size) : RNN(Options{{"size", size}}) {}

 private:
  State step(const NeuralVariable& x, const State& state) override;

  std::string activation_;
  bool has_bias_;
};

/// Its states are h and c.
class LSTM final : public RecurrentLayer {
 public:
  explicit LSTM(const Options& options);
  explicit LSTM(std::int64_t size) : LSTM(Options{{"size", size}}) {}

 private:
  State step(const NeuralVariable& x, const State& state) override;
  Expr gate_biases();

  bool peepholes_;
  bool layer_norm_;
  std::optional<std::int64_t> projection_;
  std::optional<double> forget_bias_;
  bool has_bias_;
  LayerNorm& input_norm_ = add<LayerNorm>("norm_ih");
  LayerNorm& state_norm_ = add<LayerNorm>("norm_hh");
  LayerNorm& cell_norm_ = add<LayerNorm>("norm_c");
};

class GRU final : public RecurrentLayer {
 public:
  explicit GRU(const Options& options);
  explicit GRU(std::int64_t size) : GRU(Options{{"size", size}}) {}

 private:
  State step(const NeuralVariable& x, const State& state) override;

  bool reset_after_;
  bool has_bias_;
};

/// Feng et al. (2024): a GRU whose gate and candidate see only the input.
class MinGRU final : public RecurrentLayer {
 public:
  explicit MinGRU(const Options& options);
  explicit MinGRU(std::int64_t size) : MinGRU(Options{{"size", size}}) {}

 private:
  State step(const NeuralVariable& x, const State& state) override;
};

/// Beck et al. (2024): an LSTM with exponential gates. Its states are h, c, the normaliser n and the stabiliser m.
class SLSTM final : public RecurrentLayer {
 public:
  explicit SLSTM(const Options& options);
  explicit SLSTM(std::int64_t size) : SLSTM(Options{{"size", size}}) {}

 private:
  State step(const NeuralVariable& x, const State& state) override;

  bool exponential_forget_;
  std::int64_t heads_;
};

}  // namespace gyre
