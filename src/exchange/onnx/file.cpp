#include "exchange/onnx/file.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <limits>
#include <ranges>
#include <unordered_set>

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

constexpr int opset = 17;
constexpr int ir_version = 8;

onnx::TensorProto::DataType element_type(DType dtype) {
  switch (dtype) {
    case float32:
      return onnx::TensorProto::FLOAT;
    case float64:
      return onnx::TensorProto::DOUBLE;
    case int32:
      return onnx::TensorProto::INT32;
    case int64:
      return onnx::TensorProto::INT64;
    case boolean:
      break;
  }
  return onnx::TensorProto::BOOL;
}

void write_value(const OnnxValue& value, onnx::ValueInfoProto& out) {
  out.set_name(value.name);
  onnx::TypeProto::Tensor& type = *out.mutable_type()->mutable_tensor_type();
  type.set_elem_type(element_type(value.type.dtype));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  if (value.type.array) shape.add_dim();
  for (const Dim& dim : value.type.shape) {
    onnx::TensorShapeProto::Dimension& axis = *shape.add_dim();
    std::vector<Expr> atoms;
    collect_atoms(dim, atoms);
    if (dim.is_constant()) {
      axis.set_dim_value(dim.value());
    } else if (made_by(atoms[0], op::symbol) && dim == Dim::of(atoms[0])) {
      axis.set_dim_param(atoms[0].node()->attributes.text);
    }
  }
}

void write_graph(const OnnxGraph& graph, onnx::GraphProto& out);

struct AttributeWriter {
  onnx::AttributeProto& out;

  void operator()(std::int64_t value) const {
    out.set_type(onnx::AttributeProto::INT);
    out.set_i(value);
  }
  void operator()(DType dtype) const { (*this)(std::int64_t{element_type(dtype)}); }
  void operator()(const Sizes& values) const {
    out.set_type(onnx::AttributeProto::INTS);
    for (const std::int64_t value : values) out.add_ints(value);
  }
  void operator()(const std::string& text) const {
    out.set_type(onnx::AttributeProto::STRING);
    out.set_s(text);
  }
  void operator()(const std::vector<std::string>& texts) const {
    out.set_type(onnx::AttributeProto::STRINGS);
    for (const std::string& text : texts) out.add_strings(text);
  }
  void operator()(const std::shared_ptr<OnnxGraph>& graph) const {
    out.set_type(onnx::AttributeProto::GRAPH);
    write_graph(*graph, *out.mutable_g());
  }
};

void write_node(const OnnxNode& node, onnx::NodeProto& out) {
  out.set_op_type(node.op);
  out.set_name(node.name);
  for (const std::string& input : node.inputs) out.add_input(input);
  for (const std::string& output : node.outputs) out.add_output(output);
  for (const OnnxAttribute& attribute : node.attributes) {
    onnx::AttributeProto& written = *out.add_attribute();
    written.set_name(attribute.name);
    std::visit(AttributeWriter{written}, attribute.value);
  }
}

void write_graph(const OnnxGraph& graph, onnx::GraphProto& out) {
  out.set_name(graph.name);
  for (const OnnxValue& input : graph.inputs) write_value(input, *out.add_input());
  for (const OnnxValue& output : graph.outputs) write_value(output, *out.add_output());
  for (const OnnxNode& node : graph.nodes) write_node(node, *out.add_node());
}

/// Adds to `needed` each name that the remaining nodes read.
void drop_unused_nodes(OnnxGraph& graph, std::unordered_set<std::string>& needed) {
  for (const OnnxValue& output : graph.outputs) needed.insert(output.name);
  std::vector<OnnxNode> kept;
  for (OnnxNode& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); })) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    for (const OnnxAttribute& attribute : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<OnnxGraph>>(&attribute.value))
        drop_unused_nodes(**body, needed);
    }
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

}  // namespace

void drop_unused(OnnxFile& file) {
  std::unordered_set<std::string> needed;
  drop_unused_nodes(file.graph, needed);
  const auto is_unused = [&](const auto& constant) { return !needed.contains(constant.first); };
  std::erase_if(file.constants, is_unused);
  std::erase_if(file.byte_constants, is_unused);
}

std::string onnx_bytes(const OnnxFile& file) {
  onnx::ModelProto model;
  model.set_ir_version(ir_version);
  model.add_opset_import()->set_version(opset);
  model.set_producer_name("gyre");
  for (const auto& [key, value] : file.metadata) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  write_graph(file.graph, *model.mutable_graph());
  const auto add_constant = [&](const std::string& name, onnx::TensorProto::DataType type, const Sizes& shape,
                                std::span<const std::byte> bytes) {
    onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(type);
    for (const std::int64_t size : shape) tensor.add_dims(size);
    tensor.set_raw_data(bytes.data(), bytes.size());
  };
  for (const auto& [name, value] : file.constants)
    add_constant(name, element_type(value.dtype()), value.shape(), value.bytes());
  for (const auto& [name, value] : file.byte_constants)
    add_constant(name, onnx::TensorProto::UINT8, value.shape, std::as_bytes(std::span(value.values)));
  if (model.ByteSizeLong() > std::numeric_limits<std::int32_t>::max()) {
    fail<InputError>("the model takes ", model.ByteSizeLong(),
                     " bytes, and an ONNX file holds 2 GiB at most; export its weights as safetensors");
  }
  return model.SerializeAsString();
}

}  // namespace gyre
