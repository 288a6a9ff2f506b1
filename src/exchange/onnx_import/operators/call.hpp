#pragma once

#include "core/messages/message.hpp"
#include "exchange/onnx_import/translator.hpp"
#include "gyre/core/ops.hpp"

namespace gyre::onnx_import {

/// A node that is being translated. It notes which inputs and attributes the operator reads, and `finish` refuses the
/// node if one is left over, so that none can be ignored.
class Call {
 public:
  Call(Translator& owner, const FileNode& source, const std::vector<Value>& inputs, const Names& visible);

  Translator& translator;
  Graph& graph;
  KnownValues& known;
  const FileNode& node;

  std::int64_t opset() const { return translator.file.opset; }

  std::size_t input_count() const { return inputs_.size(); }
  bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input].defined(); }
  const Value& value(std::size_t input);
  Expr operator[](std::size_t input) { return translator.tensor_of(value(input)); }
  /// An input that training may change, even if all its numbers are equal.
  Expr weight(std::size_t input) { return translator.tensor_of(value(input), /*is_weight=*/true); }
  /// An input that may hold 8-bit integers.
  Expr widened(std::size_t input) { return translator.widened(value(input)); }
  std::vector<Expr> all_inputs();
  /// An input of one element, without axes.
  Expr scalar(std::size_t input) { return reshape((*this)[input], {}); }
  /// The integers of an input, which may be known only at run time.
  Shape dims(std::size_t input) { return known.dims((*this)[input]); }
  Dim dim(std::size_t input) { return known.dims(scalar(input))[0]; }
  /// An input that decides the graph's form, and so must be known now.
  Tensor constant(std::size_t input);
  Sizes constant_integers(std::size_t input) { return constant(input).to_vector<std::int64_t>(); }

  /// Null if it is not given. Throws if it is of another kind.
  const Attribute* find(std::string_view name, Attribute::Kind kind);
  const Attribute& required(std::string_view name, Attribute::Kind kind);
  std::int64_t integer(std::string_view name, std::int64_t fallback);
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, double fallback);
  /// The first choice is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices);
  Sizes integers(std::string_view name, const Sizes& fallback = {});
  /// Refuses any other value than `supported`.
  void require(std::string_view name, std::int64_t supported);
  /// The attribute "axis", counted from the front.
  int axis(std::int64_t fallback, int rank);
  /// From the attribute "axes" of older opsets or else from an input, counted from the front.
  std::vector<int> axes(std::size_t input, int rank);
  const std::map<std::string, const Attribute*, std::less<>>& attributes() const { return attributes_; }

  /// The outputs of a graph that the node holds.
  std::vector<Value> run(const FileGraph& body, const std::vector<Value>& inputs);

  bool wants(std::size_t output) const { return output < node.outputs.size() && !node.outputs[output].empty(); }
  void give(std::size_t output, Value value);
  std::vector<Value> finish();

 private:
  const std::vector<Value>& inputs_;
  const Names& names_;
  std::vector<bool> inputs_read_;
  std::map<std::string, const Attribute*, std::less<>> attributes_;
  std::set<std::string, std::less<>> attributes_read_;
  std::vector<Value> results_;
};

/// In [0, rank), from one that may count from the end.
int axis_in(std::int64_t axis, int rank);
/// Each as `axis_in` gives it. None may repeat.
std::vector<int> axes_in(const Sizes& axes, int rank);
/// `first` up to `end`.
std::vector<int> axis_range(int first, int end);
Expr move_axis(const Expr& x, int from, int to);
/// The axes of `x` from `first` up to `end`.
Shape part_of_shape(const Expr& x, int first, int end);
Shape joined(Shape first, const Shape& second);
/// A vector as a value of `rank` axes that varies along `axis`.
Expr along(const Expr& vector, int axis, int rank);
/// The shape that values of both broadcast to.
Shape common_shape(const Shape& a, const Shape& b);
/// The sizes as a vector of int64.
Expr vector_of(Graph& graph, const Shape& sizes);

}  // namespace gyre::onnx_import
