#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/heads.hpp"
#include "gyre/layers/dense.hpp"
#include "gyre/layers/normalization.hpp"

namespace gyre {

/// The base of every cell. A subclass writes one `step`, and gets stacking, both directions, lengths, initial and
/// carried state, dropout and zoneout.
///
/// As a layer, it takes a sequence `[steps, batch, width]`. Any further inputs are initial states, in their order, each
/// `[batch, width]` for all layers and directions alike, or with one for each side by side. A state with more axes is
/// given flat.
class RecurrentLayer : public Layer {
 public:
  // So that a subclass in any namespace can use these names.
  using NeuralVariable = gyre::NeuralVariable;
  using Dense = gyre::Dense;
  using LayerNorm = gyre::LayerNorm;
  using BatchNorm = gyre::BatchNorm;

  /// Each is `[batch, width]`, and the first is the output, unless the cell calls `declare_states`.
  using State = std::vector<NeuralVariable>;

  struct Result {
    /// The last layer's output at each step, with the directions side by side.
    NeuralVariable sequence;
    /// The last layer's final output of each direction, side by side.
    NeuralVariable last;
    /// For layer 0, then its reverse direction if it has one, and so on.
    std::vector<State> finals;
    /// With the option `"output": "states"`: like `sequence`, for the output and every other state, flattened.
    State states;
  };

  /// Where a decoder stands: every layer's states and dropout masks, each `[batch, ...]`. A loop can carry it.
  using Position = std::vector<NeuralVariable>;
  struct Advanced {
    NeuralVariable output;
    Position position;
  };

  explicit RecurrentLayer(const Options& options);
  explicit RecurrentLayer(std::int64_t size) : RecurrentLayer(Options{{"size", size}}) {}

  /// `initial` is like `Result::finals`. States that it leaves out start as the option "initial_state" says.
  Result run(const NeuralVariable& x, const std::vector<State>& initial = {});

  /// The position before the first step, for the batch and type of `like` `[..., batch, width]`.
  Position start(const NeuralVariable& like, const std::vector<State>& initial = {});
  /// One step through all layers, with `x` `[batch, width]`.
  Advanced advance(const NeuralVariable& x, const Position& position);

  bool causal() const override { return !settings_.bidirectional && !settings_.reverse && !settings_.steps; }

 protected:
  struct DeclaredState {
    std::string name;
    /// For one row of the batch.
    Sizes shape;
  };

  /// The next state. It is traced once for each layer and direction, and each gets parameters of its own.
  virtual State step(const NeuralVariable& x, const State& state) = 0;

  std::int64_t size() const { return settings_.size; }

  /// Declares one more state, by default of `size()` units, and gives its place in `State`.
  std::size_t add_state(const std::string& name, std::optional<std::int64_t> width = {});
  /// Replaces the first state, which is otherwise "h" of `size()` units.
  void set_output_state(const std::string& name, std::int64_t width);
  /// Replaces all states by these, of any shapes. The output is then no state: `step` takes these alone, and returns
  /// the output `[batch, width]` followed by their new values.
  void declare_states(const std::vector<DeclaredState>& states);
  /// Ends parameters' names in "_l0" even with one layer and direction, as PyTorch's cells do.
  void always_number_parameters() { always_numbered_ = true; }

  // These start uniform within 1 / sqrt(size()) of zero, as does a `Dense` in the cell.
  Expr weight(const std::string& name, const Sizes& shape) { return Layer::weight(name, shape, {}); }
  Expr bias(const std::string& name, const Sizes& shape) { return Layer::bias(name, shape, {}); }
  /// `[gates * size(), inputs]`. It follows the option "recurrent_initializer", one gate at a time. In a cell that
  /// never calls this, that option acts on the columns of any weight that meet a state.
  Expr recurrent_weight(const std::string& name, std::int64_t gates, std::int64_t inputs);

 private:
  struct Settings {
    explicit Settings(const Options& options);

    std::int64_t size;
    int layers;
    bool bidirectional;
    bool reverse;
    std::string output;
    bool learns_initial_state;
    std::optional<std::int64_t> steps;
    double input_dropout;
    double recurrent_dropout;
    double dropout;
    std::vector<double> zoneout;
  };
  struct Stepped;
  struct Pass;

  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) final;

  int directions() const { return settings_.bidirectional ? 2 : 1; }
  /// Passes are counted as in `Result::finals`.
  std::string enter_pass(int pass);
  State first_state(const NeuralVariable& like, const std::vector<State>& given, int pass);
  NeuralVariable recurrent_mask(const State& state) const;
  Stepped regularised_step(const NeuralVariable& x, const State& state, const NeuralVariable& mask);
  Pass run_pass(const NeuralVariable& x, const std::vector<State>& given, int pass);

  Settings settings_;
  std::vector<DeclaredState> states_;
  bool output_is_state_ = true;
  bool always_numbered_ = false;
  bool names_recurrent_weights_ = false;
};

}  // namespace gyre
