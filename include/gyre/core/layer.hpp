#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gyre/core/graph.hpp"

namespace gyre {

class NeuralVariable;
class Options;
struct LayerState;

/// Gives a parameter's first value, in any floating type. `seed` comes from the graph's seed and the parameter's name.
using Initializer = std::function<Tensor(const Sizes& shape, std::uint64_t seed)>;

/// Replacements for the initializers that layers choose themselves. An empty one replaces nothing.
struct Initializers {
  Initializer weights{};
  Initializer biases{};
  /// For a cell's weights that meet its state, gate by gate. If it is empty, they follow `weights`.
  Initializer recurrent_weights{};
};

struct Parameter {
  Variable variable;
  /// False for running statistics, and in a frozen layer.
  bool trainable = true;
};

/// A computation with parameters, which it makes at first use. A subclass overrides `compute_tensor`, `compute` or
/// `combine`. A layer serves one graph, and calling it again shares its parameters.
class Layer {
 public:
  using Kind = Layer;
  static constexpr const char* kind_name = "layer";

  virtual ~Layer();

  NeuralVariable operator()(const NeuralVariable& x);
  NeuralVariable operator()(const std::vector<NeuralVariable>& inputs);

  /// The start of its parameters' names, such as "rnn.forget". A layer with no name takes a free one at first use.
  std::string name() const;
  void set_name(const std::string& name);

  /// Its own and its parts', in order of creation.
  std::vector<Parameter> parameters() const;
  /// Sets every parameter from `weights`, whose names leave out the layer's own. Changes nothing if it throws.
  void load(const std::map<std::string, Tensor>& weights);

  /// Whether no step's output needs a later step, so that with carried state chunks give what one run does.
  /// A model is streamed only if its graph bears that out.
  virtual bool causal() const { return false; }
  /// False if it will never make a parameter, so that a config refuses options such as "frozen" for it.
  virtual bool has_parameters() const { return true; }

  // These settings reach the layer's parts too. Make them before first use.
  void freeze();
  void set_initializers(Initializers initializers);
  /// Each call then starts from the state that the last one ended in. The writes are filed under "training" and "test".
  void carry_state();
  /// The type of the parameters when the input is not floating. Float32 unless set.
  void set_dtype(DType dtype);

 protected:
  /// While one lives, the layer may ask for its parameters. `operator()` makes one; other entry points need their own.
  class Call {
   public:
    Call(Layer& layer, const std::vector<NeuralVariable>& inputs);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

   private:
    LayerState& state_;
  };

  /// What one call hands to the next. Training and testing each have their own.
  struct Carried {
    Variable train;
    Variable test;

    /// Zeros at first, and after a reset.
    NeuralVariable value() const;
    void hand_on(const NeuralVariable& next) const;
  };

  Layer() noexcept;
  explicit Layer(const Options& options);

  /// Whether inputs may be integers.
  virtual bool takes_labels() const { return false; }

  /// The training computation.
  virtual Expr compute_tensor(const Expr& x);
  /// By default the training computation; override it if that draws random numbers or assigns to a variable.
  virtual Expr compute_test_tensor(const Expr& x);
  /// Both computations at once, by default the two above. The padding of `x` is zero.
  virtual NeuralVariable compute(const NeuralVariable& x);
  /// For any number of inputs, whose padding may hold anything (see `clear_padding`). By default, takes one and calls
  /// `compute`.
  virtual NeuralVariable combine(const std::vector<NeuralVariable>& inputs);

  /// Makes a layer a part of this one.
  template <std::derived_from<Layer> Part, class... Arguments>
  Part& add(const std::string& name, Arguments&&... arguments) {
    return static_cast<Part&>(add(name, std::make_unique<Part>(std::forward<Arguments>(arguments)...)));
  }
  Layer& add(const std::string& name, std::unique_ptr<Layer> part);

  // During a call, these give the parameter `name`, and make it if it is new.
  Expr parameter(const std::string& name, const Sizes& shape, const Initializer& initializer);
  /// As `parameter`, but `set_initializers` overrides `usual`.
  Expr weight(const std::string& name, const Sizes& shape, const Initializer& usual);
  Expr bias(const std::string& name, const Sizes& shape, const Initializer& usual);
  /// Saved with the weights but not trained: the layer assigns to it.
  Variable statistic(const std::string& name, const Sizes& shape, const Initializer& initializer);
  /// New state, for a layer that `carries_state`.
  Carried carried(const std::string& name, const Shape& shape);

  /// Ends the names of the parameters that this layer and its parts ask for from now on, so that each suffix has its
  /// own.
  void set_scope(const std::string& suffix);
  /// Overrides `usual` for this layer's and its parts' weights and biases, but gives way to `set_initializers`.
  void set_usual_initializer(Initializer initializer);
  /// What overrides `usual` in this layer.
  Initializers initializers() const;

  /// What the layer was constructed with.
  const Options& options() const;
  /// The floating type of the present call.
  DType dtype() const;
  bool frozen() const;
  bool carries_state() const;

 private:
  friend class NeuralVariable;
  friend struct LayerState;

  // Only a `NeuralVariable` can be copied.
  Layer(const Layer& other) noexcept;
  Layer& operator=(const Layer& other) noexcept;

  /// Null until needed, so that a `NeuralVariable` is cheap.
  std::unique_ptr<LayerState> state_;
};

/// Booleans that are true at the real steps of a sequence with lengths: `[steps, batch]`, and then axes of size 1 up to
/// the rank of `x`.
Expr real_steps(const NeuralVariable& x);
/// `x` with zeros in its padding, if it has any.
NeuralVariable clear_padding(const NeuralVariable& x);

}  // namespace gyre
