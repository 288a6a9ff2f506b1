#pragma once

#include <set>
#include <string>
#include <vector>

#include "compile/program.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {

/// What one ONNX file computes, from named inputs to named outputs.
struct OnnxInterface {
  /// These throw `InputError` for a name that is taken.
  Expr add_input(const std::string& name, DType dtype, const Shape& shape);
  void add_output(const std::string& name, const Expr& value);

  Program program;
  std::vector<std::string> output_names;
  /// Of the inputs and the outputs.
  std::set<std::string> names;
};

OnnxInterface predictor_interface(const SavedModel& model, bool stream);
/// For a model with a decoder: from the source to what its first step takes, and that step.
OnnxInterface encoder_interface(const SavedModel& model);
OnnxInterface decoder_step_interface(const SavedModel& model);

}  // namespace gyre
