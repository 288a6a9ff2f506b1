#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/graph/node.hpp"

// An ONNX file as plain data, which keeps the protobuf classes, slow to compile, in one source.
namespace gyre {

struct OnnxGraph;

struct OnnxAttribute {
  std::string name;
  std::variant<std::int64_t, Sizes, DType, std::string, std::vector<std::string>, std::shared_ptr<OnnxGraph>> value;
};

struct OnnxNode {
  std::string op;
  std::string name;
  /// An empty name leaves an optional input out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<OnnxAttribute> attributes;
};

struct OnnxValue {
  std::string name;
  Type type;
};

struct OnnxGraph {
  std::string name;
  std::vector<OnnxValue> inputs;
  std::vector<OnnxValue> outputs;
  /// In an order in which they can run.
  std::vector<OnnxNode> nodes;
};

/// A tensor of uint8, which Gyre's own tensors cannot be.
struct OnnxBytes {
  Sizes shape;
  std::vector<std::uint8_t> values;

  bool operator==(const OnnxBytes&) const = default;
};

struct OnnxFile {
  OnnxGraph graph;
  /// Seen by the graph and by all graphs inside it.
  std::map<std::string, Tensor> constants;
  std::map<std::string, OnnxBytes> byte_constants;
  std::map<std::string, std::string> metadata;
};

/// Removes the nodes and constants that no output needs. ONNX Runtime would run the one and warn of the other.
void drop_unused(OnnxFile& file);

/// How each file names its producer, in its first bytes: the field's tag, its length and the text.
constexpr std::string_view onnx_producer_mark = "\x12\x04gyre";

/// In opset 17. Throws `InputError` past the format's limit of 2 GiB.
std::string onnx_bytes(const OnnxFile& file);

}  // namespace gyre
