#pragma once

#include <set>
#include <unordered_map>

#include "exchange/onnx/file.hpp"
#include "exchange/onnx/small_values.hpp"

namespace gyre {

/// Adds nodes to an ONNX file, and knows the name there of each value that has been translated.
class OnnxBuilder {
 public:
  using Name = std::string;

  /// No name that it makes up is one of `reserved`. A constant that is one of `weights` keeps that one's name.
  OnnxBuilder(OnnxFile& file, std::set<Name> reserved, const std::vector<Variable>& weights);

  void bind(const Expr& x, Name name);
  bool is_bound(const Expr& x) const { return names_.contains(x); }
  /// The name of a constant, or of a value that is bound.
  Name operator()(const Expr& x);

  /// Starts the names that are made from now on.
  void set_layer(std::string_view layer) { layer_ = layer; }
  Name fresh_name(std::string_view hint);

  /// Adds a node with one output.
  Name add(const char* op, std::vector<Name> inputs, std::vector<OnnxAttribute> attributes = {});
  void add(OnnxNode node) { open_.back().graph->nodes.push_back(std::move(node)); }
  /// Makes `value` an output of the open graph.
  void add_output(const Name& value, const Name& name, const Type& type);
  /// Until `close`, nodes go to `body`. What is bound in the meantime is forgotten then.
  void open(OnnxGraph& body) { open_.push_back({&body, {}, {}}); }
  void close();

  Name constant(const Tensor& value, std::string_view hint);
  /// Equal ones are written once.
  Name bytes(OnnxBytes value, std::string_view hint);
  Name number(DType dtype, double value);
  /// An int64 scalar.
  Name size(const Dim& dim);
  /// An int64 vector.
  Name sizes(const Shape& dims);
  Name integers(const Sizes& values);
  Name as_vector(const Name& scalar) { return add("Unsqueeze", {scalar, integers({0})}); }

  Name cast(const Name& x, DType dtype) { return add("Cast", {x}, {{"to", dtype}}); }
  Name transpose(const Name& x, const Sizes& order) { return add("Transpose", {x}, {{"perm", order}}); }
  Name where(const Name& condition, const Name& a, const Name& b, DType dtype);
  Name flip(const Name& x, std::int64_t axis);
  Name slice(const Name& x, std::int64_t axis, const Dim& begin, const Dim& end);
  /// Fails in ONNX Runtime unless `x` has as many elements as `shape`.
  Name reshape(const Name& x, const Shape& shape);
  /// A copy of the result of an If or a Loop, made by a Slice with computed bounds. Before any other op reads such a
  /// result, OpenVINO may give its memory to a later value.
  Name secured(const Name& result, const Type& type);
  /// The integers `x`. Unless all are in [0, count), the run fails in a node whose name holds `what`.
  Name checked(const Name& x, const Type& type, const Dim& count, std::string_view what);
  /// The same, unless `x` is the result of that check already.
  Name checked(const Expr& x, const Dim& count, std::string_view what);

  SmallValues small_values;

 private:
  struct OpenGraph {
    OnnxGraph* graph;
    std::vector<std::pair<Dim, Name>> sizes;
    std::vector<Expr> bound;
  };

  OnnxFile& file_;
  std::vector<OpenGraph> open_;
  std::set<Name> taken_;
  std::unordered_map<Expr, Name> names_;
  std::unordered_map<const std::byte*, Name> weight_names_;
  /// Small constants, by their type, shape and bytes.
  std::unordered_map<std::string, Name> shared_;
  /// What `secured` copied, by the name of the copy. An output of the file needs no copy.
  std::unordered_map<Name, Name> originals_;
  std::string layer_;
};

}  // namespace gyre
