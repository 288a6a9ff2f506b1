#pragma once

#include "exchange/onnx_import/import.hpp"
#include "exchange/onnx_import/translator.hpp"

namespace gyre::onnx_import {

/// An input of the file, with what the options say of it.
struct Port {
  std::string name;
  DType dtype = float32;
  /// Every free axis has a name.
  std::vector<Declaration::Axis> shape;
  /// From `--constant`, without its shape.
  std::optional<Tensor> constant;
  /// From `--state`: the position of the output that it becomes.
  std::optional<std::size_t> next;
};

/// Throws `InputError` if the options do not suit the file.
std::vector<Port> ports_of(const FileGraph& graph, const OnnxImportOptions& options);

/// The file's graph, built once.
struct BuiltGraph {
  /// One for each port.
  std::vector<Expr> inputs;
  std::vector<Expr> outputs;
  std::vector<Translator::Recurrence> recurrences;
};

/// Builds it on new inputs, whose free axes have the sizes that their names have in `sizes`. Throws `GraphFailed`.
BuiltGraph build_graph(Translator& translator, const std::vector<Port>& ports, std::map<std::string, Dim> sizes);

/// The flags that would make a stream of the file, such as "--state h=h_next". Empty if nothing looks like state.
/// `output_shapes` may be empty.
std::string likely_states(const FileGraph& graph, const std::vector<Shape>& output_shapes);

}  // namespace gyre::onnx_import
