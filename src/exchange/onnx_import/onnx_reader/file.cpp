#include "exchange/onnx_import/onnx_reader/file.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/messages/visible_text.hpp"
#include "exchange/onnx_import/onnx_reader/external_data.hpp"
#include "exchange/onnx_import/onnx_reader/field_count.hpp"
#include "io/safetensors.hpp"

namespace gyre::onnx_import {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

constexpr std::int64_t oldest_opset = 11;
constexpr double max_stored_elements = 0x1p30;

template <class Texts>
std::vector<std::string> names_of(const Texts& texts) {
  std::vector<std::string> names;
  for (const std::string& text : texts) names.push_back(visible(text));
  return names;
}

bool is_own_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string op_name(const std::string& domain, const std::string& op) {
  return visible(is_own_domain(domain) ? op : domain + "." + op);
}

template <class T, class Values>
std::string bytes_of(const Values& values) {
  const std::vector<T> converted(values.begin(), values.end());
  return {reinterpret_cast<const char*>(converted.data()), converted.size() * sizeof(T)};
}

/// The numbers of a tensor that lists them, as its raw data would have them.
std::string listed_bytes(const TensorProto& proto) {
  switch (proto.data_type()) {
    case TensorProto::FLOAT:
      return bytes_of<float>(proto.float_data());
    case TensorProto::DOUBLE:
      return bytes_of<double>(proto.double_data());
    case TensorProto::INT64:
      return bytes_of<std::int64_t>(proto.int64_data());
    case TensorProto::INT32:
      return bytes_of<std::int32_t>(proto.int32_data());
    case TensorProto::BOOL:
    case TensorProto::INT8:
    case TensorProto::UINT8:
      return bytes_of<std::uint8_t>(proto.int32_data());
    default:
      return bytes_of<std::uint16_t>(proto.int32_data());
  }
}

void decode(std::string_view bytes, std::int64_t onnx_type, Tensor& tensor) {
  if (is_half_precision(onnx_type)) {
    const char* next = bytes.data();
    for (float& value : tensor.mutable_values<float>()) {
      std::uint16_t bits = 0;
      std::memcpy(&bits, std::exchange(next, next + sizeof bits), sizeof bits);
      value = onnx_type == TensorProto::FLOAT16 ? from_float16(bits) : std::bit_cast<float>(std::uint32_t{bits} << 16);
    }
  } else if (byte_type_for(onnx_type) != ByteType::none) {
    std::ranges::transform(bytes, tensor.mutable_values<float>().begin(), [&](std::uint8_t byte) {
      return static_cast<float>(onnx_type == TensorProto::INT8 && byte > 127 ? byte - 256 : byte);
    });
  } else if (tensor.dtype() == boolean) {
    std::ranges::transform(bytes, tensor.mutable_values<bool>().begin(), [](char byte) { return byte != 0; });
  } else {
    std::ranges::copy(std::as_bytes(std::span(bytes)), tensor.mutable_bytes().begin());
  }
}

class ProtoReader {
 public:
  explicit ProtoReader(const std::string& folder) : external_(folder) {}

  File read(const onnx::ModelProto& proto) {
    for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
      if (is_own_domain(opset.domain())) file_.opset = opset.version();
    }
    if (file_.opset > 0 && file_.opset < oldest_opset) {
      fail("it has the opset ", file_.opset, ", and Gyre takes ", oldest_opset,
           " and later; export it again, or raise it with onnx.version_converter");
    }
    file_.graph = graph(proto.graph());
    for (const onnx::FunctionProto& function : proto.functions()) add_function(function);
    return std::move(file_);
  }

 private:
  Tensor tensor_value(const TensorProto& proto, DType dtype) {
    const Sizes shape(proto.dims().begin(), proto.dims().end());
    double bound = 1;
    for (const std::int64_t size : shape) bound *= static_cast<double>(std::max<std::int64_t>(size, 1));
    if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) fail("it has the bad shape ", shape);
    if (bound > max_stored_elements) fail("its shape ", shape, " is past the limit of 2^30 elements");
    const bool is_half = is_half_precision(proto.data_type());
    file_.has_half_precision = file_.has_half_precision || is_half;
    const std::uint64_t count = std::ranges::count(shape, 0) > 0 ? 0 : static_cast<std::uint64_t>(bound);
    const bool is_byte = byte_type_for(proto.data_type()) != ByteType::none;
    const std::uint64_t expected = count * (is_byte ? 1 : is_half ? 2 : size_of(dtype));

    std::string made;
    std::string_view bytes = proto.raw_data();
    if (proto.data_location() == TensorProto::EXTERNAL) {
      std::map<std::string, std::string> place;
      for (const onnx::StringStringEntryProto& entry : proto.external_data()) place[entry.key()] = entry.value();
      bytes = made = external_.read(place, expected);
    } else if (bytes.empty()) {
      bytes = made = listed_bytes(proto);
    }
    if (bytes.size() != expected) fail("it has ", bytes.size(), " bytes, but its shape ", shape, " needs ", expected);
    Tensor value = Tensor::zeros(dtype, shape);
    decode(bytes, proto.data_type(), value);
    return value;
  }

  StoredTensor tensor(const TensorProto& proto, const std::string& name) {
    const ByteType byte_type = byte_type_for(proto.data_type());
    const std::optional<DType> dtype = byte_type == ByteType::none ? dtype_for(proto.data_type()) : float32;
    if (!dtype) return {.unsupported = type_title(proto.data_type())};
    if (proto.dims_size() > max_rank) return {.unsupported = message("more than ", max_rank, " axes")};
    try {
      return {.value = tensor_value(proto, *dtype), .byte_type = byte_type};
    } catch (const Error& error) {
      fail("the tensor ", in_quotes(name), ": ", error.what());
    }
  }

  Declaration declaration(const onnx::ValueInfoProto& proto) {
    Declaration declared{visible(proto.name())};
    if (!proto.type().has_tensor_type()) return {.name = declared.name, .unsupported = "a type other than a tensor"};
    const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
    declared.dtype = dtype_for(type.elem_type()).value_or(float32);
    if (!dtype_for(type.elem_type())) declared.unsupported = type_title(type.elem_type());
    file_.has_half_precision = file_.has_half_precision || is_half_precision(type.elem_type());
    if (!type.has_shape()) return declared;
    declared.shape.emplace();
    for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
      Declaration::Axis& axis = declared.shape->emplace_back();
      if (dim.has_dim_value() && dim.dim_value() >= 0) axis.size = dim.dim_value();
      // Some tools write these for every free axis, equal or not.
      if (dim.dim_param() != "?" && dim.dim_param() != "None") axis.name = visible(dim.dim_param());
    }
    return declared;
  }

  Attribute attribute(const AttributeProto& proto, const std::string& node_name) {
    using enum Attribute::Kind;
    if (!proto.ref_attr_name().empty()) return {.reference = visible(proto.ref_attr_name())};
    switch (proto.type()) {
      case AttributeProto::INT:
        return {.kind = integer, .integers = {proto.i()}};
      case AttributeProto::FLOAT:
        return {.kind = real, .reals = {proto.f()}};
      case AttributeProto::STRING:
        return {.kind = text, .texts = {visible(proto.s())}};
      case AttributeProto::INTS:
        return {.kind = integers, .integers = Sizes(proto.ints().begin(), proto.ints().end())};
      case AttributeProto::FLOATS:
        return {.kind = reals, .reals = std::vector<float>(proto.floats().begin(), proto.floats().end())};
      case AttributeProto::STRINGS:
        return {.kind = texts, .texts = names_of(proto.strings())};
      case AttributeProto::TENSOR:
        return {.kind = tensor, .tensor = std::make_shared<StoredTensor>(this->tensor(proto.t(), node_name))};
      case AttributeProto::GRAPH:
        return {.kind = graph, .graph = std::make_shared<FileGraph>(this->graph(proto.g()))};
      default:
        return {};
    }
  }

  FileNode node(const onnx::NodeProto& proto) {
    FileNode made{op_name(proto.domain(), proto.op_type()), visible(proto.name()), names_of(proto.input()),
                  names_of(proto.output())};
    if (made.name.empty() && !made.outputs.empty()) made.name = made.outputs[0];
    if (file_.opset <= 0 && is_own_domain(proto.domain())) fail("it does not say which opset its ops are from");
    for (const AttributeProto& given : proto.attribute()) {
      if (!made.attributes.emplace(visible(given.name()), attribute(given, made.name)).second)
        fail("the node ", in_quotes(made.name), " has the attribute ", in_quotes(given.name()), " twice");
    }
    return made;
  }

  FileGraph graph(const onnx::GraphProto& proto) {
    FileGraph made;
    for (const TensorProto& initializer : proto.initializer()) {
      const std::string name = visible(initializer.name());
      if (!made.initializers.emplace(name, tensor(initializer, name)).second)
        fail("two initializers are named ", in_quotes(name));
    }
    for (const onnx::SparseTensorProto& sparse : proto.sparse_initializer())
      made.initializers[visible(sparse.values().name())] = {.unsupported = "a sparse layout"};
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (!made.initializers.contains(visible(input.name()))) made.inputs.push_back(declaration(input));
    }
    for (const onnx::ValueInfoProto& output : proto.output()) made.outputs.push_back(declaration(output));
    for (const onnx::NodeProto& step : proto.node()) made.nodes.push_back(node(step));
    return made;
  }

  void add_function(const onnx::FunctionProto& proto) {
    FileFunction made{.attributes = names_of(proto.attribute())};
    for (const std::string& name : names_of(proto.input())) made.body.inputs.push_back({name});
    for (const std::string& name : names_of(proto.output())) made.body.outputs.push_back({name});
    for (const onnx::NodeProto& step : proto.node()) made.body.nodes.push_back(node(step));
    const std::string name = op_name(proto.domain(), proto.name());
    if (!file_.functions.emplace(name, std::move(made)).second)
      fail("it has several functions named ", in_quotes(name), "; inline them with onnx.inliner");
  }

  File file_;
  ExternalData external_;
};

}  // namespace

File parse_file(std::string_view bytes, const std::string& folder) {
  if (bytes.size() > max_file_bytes) fail("it is larger than ONNX's limit of 2 GiB");
  require_few_fields(bytes);
  onnx::ModelProto proto;
  if (!proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !proto.has_graph()) {
    if (bytes.starts_with("version https://git-lfs")) fail("it is only Git LFS's pointer to a file; run git lfs pull");
    fail("it is no ONNX file, or is damaged or cut short");
  }
  return ProtoReader(folder).read(proto);
}

ByteType byte_type_for(std::int64_t onnx_type) {
  if (onnx_type == TensorProto::INT8) return ByteType::int8;
  return onnx_type == TensorProto::UINT8 ? ByteType::uint8 : ByteType::none;
}

bool is_half_precision(std::int64_t onnx_type) {
  return onnx_type == TensorProto::FLOAT16 || onnx_type == TensorProto::BFLOAT16;
}

std::optional<DType> dtype_for(std::int64_t onnx_type) {
  if (onnx_type == TensorProto::FLOAT || is_half_precision(onnx_type)) return float32;
  if (onnx_type == TensorProto::DOUBLE) return float64;
  if (onnx_type == TensorProto::INT32) return int32;
  if (onnx_type == TensorProto::INT64) return int64;
  if (onnx_type == TensorProto::BOOL) return boolean;
  return std::nullopt;
}

std::string type_title(std::int64_t onnx_type) {
  constexpr const char* names[] = {"undefined", "float32", "uint8",     "int8",      "uint16",  "int16",
                                   "int32",     "int64",   "string",    "bool",      "float16", "float64",
                                   "uint32",    "uint64",  "complex64", "complex128"};
  if (onnx_type < 0 || onnx_type >= std::ssize(names)) return message("ONNX's type number ", onnx_type);
  return message("the type ", names[onnx_type]);
}

}  // namespace gyre::onnx_import
