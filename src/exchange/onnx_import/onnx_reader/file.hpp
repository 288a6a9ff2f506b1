#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/tensor.hpp"

// An ONNX file as plain structs, so that only the reader needs Protocol Buffers.
namespace gyre::onnx_import {

/// Gyre has no 8-bit integers. A quantised file's are whole numbers in float32, marked with their type.
enum class ByteType : std::uint8_t { none, int8, uint8 };

/// A tensor that the file holds. Half precision is widened to float32.
struct StoredTensor {
  Tensor value;
  /// Why Gyre cannot hold it, such as "the type string". That is a fault only if it is used.
  std::string unsupported;
  ByteType byte_type = ByteType::none;
};

/// An input or an output of a graph, as far as the file describes it.
struct Declaration {
  struct Axis {
    std::optional<std::int64_t> size;
    /// Of a free axis; may be empty.
    std::string name;
  };

  std::string name;
  DType dtype = float32;
  /// As in `StoredTensor`.
  std::string unsupported;
  std::optional<std::vector<Axis>> shape;
};

struct FileGraph;

struct Attribute {
  enum class Kind : std::uint8_t { integer, real, text, integers, reals, texts, tensor, graph, other };

  Kind kind = Kind::other;
  Sizes integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  std::shared_ptr<StoredTensor> tensor;
  std::shared_ptr<FileGraph> graph;
  /// Within a function: the caller's attribute that gives the value.
  std::string reference;
};

struct FileNode {
  /// After its domain and a dot, unless that is ONNX's own.
  std::string op;
  /// Its first output's, if it has none.
  std::string name;
  /// An optional one that is left out is empty.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

struct FileGraph {
  /// Without those that an initializer gives.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::map<std::string, StoredTensor> initializers;
  std::vector<FileNode> nodes;
};

struct FileFunction {
  FileGraph body;
  /// The attributes that have no default.
  std::vector<std::string> attributes;
};

struct File {
  /// Of ONNX's own domain.
  std::int64_t opset = 0;
  FileGraph graph;
  /// By `FileNode::op`.
  std::map<std::string, FileFunction> functions;
  bool has_half_precision = false;
};

/// Protocol Buffers' own limit.
constexpr std::size_t max_file_bytes = (std::size_t{1} << 31) - 1;

/// External data is read from `folder` alone, and is refused if that is empty. Throws `Error` for a damaged file.
File parse_file(std::string_view bytes, const std::string& folder);

/// Gyre's type for the number of an ONNX type; none if it has no such.
std::optional<DType> dtype_for(std::int64_t onnx_type);
ByteType byte_type_for(std::int64_t onnx_type);
bool is_half_precision(std::int64_t onnx_type);
/// Such as "the type uint8".
std::string type_title(std::int64_t onnx_type);

}  // namespace gyre::onnx_import
