#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gyre/layers/recurrent.hpp"

// Layers of the recent literature. Their weights have the names and shapes of `transformers`, or of the authors'
// package. The options are listed in the config reference.
//
// No other header includes this one, so that a program may have a `Mamba` of its own beside `using namespace gyre`.
namespace gyre::detail {

/// What the cells of this header share. Their matrices start as PyTorch's `Linear` does.
class ZooCell : public RecurrentLayer {
 protected:
  explicit ZooCell(const Options& options);

  /// `declare_states`, with a state that is too large reported as a fault of the options.
  void declare(const std::vector<DeclaredState>& states);
  /// A linear map to `outputs` units, with the parameters "`name`.weight" and "`name`.bias".
  NeuralVariable project(const std::string& name, const NeuralVariable& x, std::int64_t outputs, bool has_bias = false);

  /// Reads the option "kernel", and declares the history of a causal depthwise convolution.
  void declare_convolution(std::int64_t channels);
  /// The inputs that the convolution sees at this step: its history in `state`, and then `x`.
  State window_of(const State& state, const NeuralVariable& x) const;
  NeuralVariable convolve(const std::string& name, const State& window, bool has_bias);
  /// What `step` returns: `values`, and then the history for the next step.
  static State with_history(State values, const State& window);

 private:
  std::int64_t kernel_ = 1;
};

/// The options "heads", "key_size" and "value_size".
struct HeadSizes {
  HeadSizes(const Options& options, std::int64_t size);

  std::int64_t count;
  std::int64_t key;
  std::int64_t value;
};

}  // namespace gyre::detail

namespace gyre::zoo {

/// Zhang and Sennrich (2019): divides each row by its root mean square, and applies a gain.
class RMSNorm final : public Layer {
 public:
  explicit RMSNorm(const Options& options = {});

  bool causal() const override { return true; }

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  double epsilon_;
};

/// Gu and Dao (2023). Its state is S `[state_size, channels]`.
class Mamba final : public detail::ZooCell {
 public:
  explicit Mamba(const Options& options);

 private:
  State step(const NeuralVariable& x, const State& state) override;

  std::int64_t channels_;
  std::int64_t state_size_;
  std::int64_t rank_;
  bool has_bias_;
};

/// Dao and Gu (2024). Its state is S `[heads, state_size, channels / heads]`.
class Mamba2 final : public detail::ZooCell {
 public:
  explicit Mamba2(const Options& options);

 private:
  State step(const NeuralVariable& x, const State& state) override;
  NeuralVariable for_each_head(const NeuralVariable& of_groups) const;

  std::int64_t channels_;
  std::int64_t heads_;
  std::int64_t state_size_;
  std::int64_t groups_;
  bool has_bias_;
  double epsilon_;
};

/// Beck et al. (2024), in the block of xLSTM 7B. Its states are C `[heads, key_size, value_size]`, the normaliser n and
/// the stabiliser m.
class MLSTM final : public detail::ZooCell {
 public:
  explicit MLSTM(const Options& options);

 private:
  State step(const NeuralVariable& x, const State& state) override;
  NeuralVariable gate(const std::string& name, const NeuralVariable& x, const Initializer& first_bias);

  detail::HeadSizes heads_;
  double gate_cap_;
  bool has_bias_;
  double epsilon_;
};

/// Gated DeltaNet, of Yang, Kautz and Hatamizadeh (2025). Its state is S `[heads, key_size, value_size]`.
class GatedDelta final : public detail::ZooCell {
 public:
  explicit GatedDelta(const Options& options);

 private:
  State step(const NeuralVariable& x, const State& state) override;

  detail::HeadSizes heads_;
  bool negative_eigenvalues_;
  double epsilon_;
};

/// The time mixing of Peng et al. (2025). Its state is S `[heads, keys, values]`.
class RWKV7 final : public detail::ZooCell {
 public:
  explicit RWKV7(const Options& options);

 private:
  void adapt_to(const std::vector<Sizes>& inputs) override;
  State step(const NeuralVariable& x, const State& state) override;
  Expr vector(const std::string& name, std::int64_t width, const Initializer& initializer);
  NeuralVariable low_rank(const std::string& name, const NeuralVariable& x, std::int64_t rank, const char* activation);

  std::int64_t heads_;
  std::int64_t decay_rank_;
  std::int64_t rate_rank_;
  std::int64_t gate_rank_;
  std::optional<std::int64_t> value_rank_;
  bool gives_values_;
};

/// The real-gated linear recurrent unit of Griffin (De et al., 2024). Its states are h, and a flag that is 1 once a row
/// has begun.
class RGLRU final : public detail::ZooCell {
 public:
  explicit RGLRU(const Options& options);

 private:
  State step(const NeuralVariable& input, const State& state) override;
  NeuralVariable gate(const std::string& name, const NeuralVariable& x);

  std::int64_t heads_;
};

/// The linear recurrent unit of Orvieto et al. (2023). Its states are the real and the imaginary part of h.
class LRU final : public detail::ZooCell {
 public:
  explicit LRU(const Options& options);

 private:
  State step(const NeuralVariable& x, const State& state) override;

  std::int64_t state_size_;
  double min_radius_;
  double max_radius_;
  double max_phase_;
};

/// The closed-form continuous-time network of Hasani et al. (2022). Its state is h, and with mixed memory also c.
class CfC final : public detail::ZooCell {
 public:
  explicit CfC(const Options& options);

 private:
  State step(const NeuralVariable& x, const State& state) override;
  State memory_step(const NeuralVariable& x, const State& state);
  NeuralVariable backbone(NeuralVariable x);
  NeuralVariable over_elapsed_time(const NeuralVariable& rate) const;

  std::string mode_;
  std::vector<std::int64_t> backbone_;
  std::string activation_;
  bool mixed_memory_;
  bool timed_;
};

/// Leaky integrate-and-fire neurons behind a dense layer. Its states are the spikes h and the membrane's potential.
class LIF final : public detail::ZooCell {
 public:
  explicit LIF(const Options& options);

 private:
  State step(const NeuralVariable& x, const State& state) override;
  Expr neuron_constant(const std::string& name, double value);
  NeuralVariable fire(const NeuralVariable& excess) const;

  double beta_;
  double threshold_;
  std::vector<std::string> learned_;
  bool per_unit_;
  std::string reset_;
  bool recurrent_;
  bool fast_sigmoid_;
  double slope_;
  double rate_penalty_;
  bool has_bias_;
};

/// Shi et al. (2015), without peepholes. It takes a sequence of images, and its states h and c are images with `size`
/// channels.
class ConvLSTM final : public detail::ZooCell {
 public:
  explicit ConvLSTM(const Options& options);

 private:
  void adapt_to(const std::vector<Sizes>& inputs) override;
  State step(const NeuralVariable& x, const State& state) override;

  Layer& from_input_;
  Layer& from_state_;
};

}  // namespace gyre::zoo
