#pragma once

#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"

// A model's graph compiled for inference, with its weights as constants so that they are packed once.
namespace gyre {

struct Predictor {
  Function function;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
};

/// Each row starts from the initial state.
Predictor compile_predictor(const SavedModel& model, const Hardware& hardware);

struct FixedModel {
  Graph graph;
  std::vector<Expr> inputs;
  std::vector<Expr> outputs;
};

/// The model on one full row of `steps` steps. With `with_state`, the state follows the signature's inputs and the next
/// state follows the outputs; without, the row starts from the initial state.
FixedModel fix_sizes(const SavedModel& model, std::int64_t steps, bool with_state);

/// One step of one row, from the signature's inputs and then the state, to the outputs and then the next state.
Function compile_step(const SavedModel& model, int threads);

}  // namespace gyre
