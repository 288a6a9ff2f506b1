#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/file/saved_model.hpp"

namespace gyre {

/// Each entry is written as its flag of `gyre import` takes it.
struct OnnxImportOptions {
  /// "input=1,576". A word in place of a number keeps an axis free, under that name.
  std::vector<std::string> shapes;
  /// "sr=16000". One number fills the input; several are its elements.
  std::vector<std::string> constants;
  /// "state=stateN": the input that an output becomes at the next step.
  std::vector<std::string> states;
};

struct OnnxImport {
  SavedModel model;
  /// How the model is to be called, and which inputs look like state.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// Throws `InputError`, with a line for each node that Gyre cannot take.
OnnxImport import_onnx(const std::string& path, const OnnxImportOptions& options);
/// From the bytes of a file. External data is read from `folder`, and is refused if that is empty.
OnnxImport import_onnx(std::string_view bytes, const std::string& source, const std::string& folder,
                       const OnnxImportOptions& options);

/// The ops of ONNX's own domain that can be imported, in alphabetical order.
std::vector<std::string> importable_onnx_ops();

}  // namespace gyre
