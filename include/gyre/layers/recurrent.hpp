#pragma once

#include <cstdint>
#include <functional>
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
/// As a layer, it takes a sequence `[steps, batch, width]`, and then one input for each `add_argument`. Any further
/// inputs are initial states, in their order, each `[batch, width]` for all layers and directions alike, or with one
/// for each side by side. A state with more axes is given flat, or in its own shape.
class RecurrentLayer : public Layer {
 public:
  // So that a subclass in any namespace can use these names.
  using NeuralVariable = gyre::NeuralVariable;
  using Dense = gyre::Dense;
  using LayerNorm = gyre::LayerNorm;
  using BatchNorm = gyre::BatchNorm;

  /// Each is `[batch, width]`, and the first is the output, unless the cell declares otherwise.
  using State = std::vector<NeuralVariable>;

  struct Result {
    /// The last layer's output at each step, with the directions side by side.
    NeuralVariable sequence;
    /// The last layer's final output of each direction, side by side.
    NeuralVariable last;
    /// For layer 0, then its reverse direction if it has one, and so on.
    std::vector<State> finals;
    /// With the option `"output": "states"`: like `sequence`, for the output and every other state, reshaped to
    /// stand beside the output.
    State states;
  };

  /// Where a decoder stands: every layer's states and dropout masks, each `[batch, width]`. A loop can carry it.
  using Position = std::vector<NeuralVariable>;
  struct Advanced {
    NeuralVariable output;
    Position position;
  };

  explicit RecurrentLayer(const Options& options);
  explicit RecurrentLayer(std::int64_t size) : RecurrentLayer(Options{{"size", size}}) {}

  /// `initial` is like `Result::finals`. States that it leaves out start as the option "initial_state" says.
  /// `arguments` has one value for each `add_argument`.
  Result run(const NeuralVariable& x, const std::vector<State>& initial = {}, const State& arguments = {});

  /// The position before the first step, for the batch and type of `like` `[..., batch, width]`. If the cell's
  /// states follow the shapes of its inputs, `like` and `arguments` must have the shapes that `advance` will get.
  Position start(const NeuralVariable& like, const std::vector<State>& initial = {}, const State& arguments = {});
  /// One step through all layers, with `x` and each of `arguments` `[batch, ...]`.
  Advanced advance(const NeuralVariable& x, const Position& position, const State& arguments = {});

  /// False after `declare_states`.
  bool output_is_state() const { return output_is_state_; }

  bool causal() const override { return !settings_.bidirectional && !settings_.reverse && !settings_.steps; }

 protected:
  struct DeclaredState {
    std::string name;
    /// For one row of the batch.
    Sizes shape;
  };

  /// The next state. It is traced once for each layer and direction, and each gets parameters of its own.
  virtual State step(const NeuralVariable& x, const State& state) = 0;

  /// Runs before `step` is traced, with the shapes of `x` and of each argument, for one step of one row. By default it
  /// refuses all but vectors. Override it to take images, or to give states shapes that follow the input's:
  ///
  ///     void adapt_to(const std::vector<Sizes>& inputs) override {
  ///       if (inputs[0].size() != 3) throw Error("this cell needs images [channels, height, width]");
  ///       set_state_shape(0, {size(), inputs[0][1], inputs[0][2]});
  ///     }
  ///
  /// The output may be an image too. Directions then stand side by side as channels.
  virtual void adapt_to(const std::vector<Sizes>& inputs);

  std::int64_t size() const { return settings_.size; }

  /// Declares one more input of the layer, after `x`, and gives its number for `argument`. The layer takes a sequence
  /// for it, such as the time since the last step, or one value `[batch, ...]` for all steps, such as a site's
  /// attributes. Every layer of a stack gets the same. If an argument is a sequence, `x` need not be one.
  std::size_t add_argument(const std::string& name);
  /// In `step`: that input at this step, `[batch, ...]`.
  const NeuralVariable& argument(std::size_t number) const;

  /// Declares one more state, by default of `size()` units, and gives its place in `State`.
  std::size_t add_state(const std::string& name, std::optional<std::int64_t> width = {});
  /// Replaces the first state, which is otherwise "h" of `size()` units.
  void set_output_state(const std::string& name, std::int64_t width);
  /// Replaces all states by these, of any shapes. The output is then no state: `step` takes these alone, and returns
  /// the output `[batch, ...]` followed by their new values.
  void declare_states(const std::vector<DeclaredState>& states);
  /// Gives the state at this place in `State` another shape, for one row of the batch.
  void set_state_shape(std::size_t state, const Sizes& shape);
  /// Replaces the states that only remember earlier values, such as the last inputs of a short convolution. They come
  /// last in `State` and start as zeros. Zoneout, `"output": "states"` and the layer's further inputs leave them out.
  void declare_history(const std::vector<DeclaredState>& history);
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
  /// The initial states that the caller gives for a pass, once their shapes are known.
  using GivenStates = std::function<State(int pass)>;

  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) final;

  int directions() const { return settings_.bidirectional ? 2 : 1; }
  /// Passes are counted as in `Result::finals`.
  std::string enter_pass(int pass, const std::vector<Sizes>& inputs);
  void check_shape(const DeclaredState& state) const;
  void check_arguments(std::size_t count) const;
  std::vector<DeclaredState> all_states() const;
  GivenStates by_pass(const std::vector<State>& initial) const;
  State share_of_pass(const State& given, int pass) const;
  State first_state(const Dim& batch, Graph& graph, State given);
  NeuralVariable recurrent_mask(const State& state) const;
  Stepped regularised_step(const State& inputs, const State& state, const NeuralVariable& mask);
  Pass run_pass(const State& inputs, const GivenStates& given, int pass);
  Result run_passes(State inputs, const GivenStates& given);

  Settings settings_;
  std::vector<DeclaredState> states_;
  std::vector<DeclaredState> history_;
  std::vector<std::string> argument_names_;
  /// Of the step that is being traced.
  State arguments_;
  bool output_is_state_ = true;
  bool always_numbered_ = false;
  bool names_recurrent_weights_ = false;
};

}  // namespace gyre
