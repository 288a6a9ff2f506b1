#pragma once

#include <memory>
#include <string>
#include <vector>

#include "check/samples.hpp"
#include "gyre/core/neural_variable.hpp"
#include "gyre/core/signature.hpp"
#include "gyre/runtime/function.hpp"

namespace gyre {

/// A new layer, called in a graph of its own. Its parameters are moved off their first values, since zeros and ones
/// would hide faults, and are the same in every trial.
struct Trial {
  struct Settings {
    DType dtype = float64;
    bool with_lengths = false;
    bool carry_state = false;
  };
  /// A value of the training computation.
  struct Measure {
    std::string name;
    Expr value;
    /// Whether it is `[steps, batch, ...]`, with zeros in its padding.
    bool per_step = false;
  };

  Trial(const LayerFactory& make, const CheckOptions& check, const Settings& how);

  /// A scalar in which each element of the training output has its own weight, plus the penalty.
  Expr objective() const;
  /// The training output, the gradients of `objective`, the penalty, and the new values of variables.
  std::vector<Measure> training_measures() const;

  Function compiled(const std::vector<Expr>& outputs,
                    const CompileOptions& options = {.device = Device::reference()}) const;
  /// With the same random draws at each call.
  std::vector<Tensor> run(const Function& function, const Sample& sample) const;

  Settings settings;
  std::shared_ptr<Graph> graph;
  std::unique_ptr<Layer> layer;
  Signature signature;
  /// Those of the check, and then the lengths.
  std::vector<Expr> inputs;
  /// With zeros in its padding.
  NeuralVariable output;
  bool per_step = false;
  Expr penalty;
  std::vector<Variable> trainable;
};

}  // namespace gyre
