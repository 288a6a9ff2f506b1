#pragma once

#include <string>
#include <vector>

#include "gyre/core/neural_variable.hpp"

namespace gyre {

struct ModelInput {
  /// From `Graph::input`, whose name it keeps: float32 numbers or int32 tokens, with the axes `{"steps", "batch", ...}`
  /// or `{"batch", ...}`. Its lengths, if it has any, are an input too.
  NeuralVariable value;
  /// For tokens, the vocabulary.
  std::vector<std::string> labels{};
};

struct ModelOutput {
  /// `[steps, batch, ...]` or `[batch, ...]`. Its test side is saved.
  NeuralVariable value;
  std::string name = "output";
  /// If it holds probabilities, the classes.
  std::vector<std::string> labels{};
};

/// Writes the computation from `inputs` to `outputs`, with the present weights, as a file for `Model::load`,
/// `gyre predict` and `gyre export`. It holds no loss, so `gyre eval` refuses it. Training can go on afterwards.
void save_as_model(const std::string& path, const std::vector<ModelInput>& inputs,
                   const std::vector<ModelOutput>& outputs);

}  // namespace gyre
