#include "exchange/onnx/builder.hpp"

#include <algorithm>
#include <limits>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

using Name = OnnxBuilder::Name;

constexpr std::int64_t max_shared_elements = 16;

}  // namespace

OnnxBuilder::OnnxBuilder(OnnxFile& file, std::set<Name> reserved, const std::vector<Variable>& weights)
    : file_(file), taken_(std::move(reserved)) {
  open(file.graph);
  for (const Variable& weight : weights) weight_names_[weight.value().bytes().data()] = weight.name();
}

void OnnxBuilder::bind(const Expr& x, Name name) {
  names_[x] = std::move(name);
  if (!made_by(x, op::constant)) open_.back().bound.push_back(x);
}

void OnnxBuilder::close() {
  for (const Expr& x : open_.back().bound) names_.erase(x);
  open_.pop_back();
}

Name OnnxBuilder::operator()(const Expr& x) {
  if (!is_bound(x) && made_by(x, op::constant)) bind(x, constant(x.node()->attributes.tensor, "constant"));
  return names_.at(x);
}

Name OnnxBuilder::fresh_name(std::string_view hint) {
  for (std::size_t number = taken_.size();; ++number) {
    Name name = message(layer_, '/', hint, '_', number);
    if (taken_.insert(name).second) return name;
  }
}

Name OnnxBuilder::add(const char* op, std::vector<Name> inputs, std::vector<OnnxAttribute> attributes) {
  Name name = fresh_name(op);
  add({op, name, std::move(inputs), {name}, std::move(attributes)});
  return name;
}

void OnnxBuilder::add_output(const Name& value, const Name& name, const Type& type) {
  const auto original = open_.size() == 1 ? originals_.find(value) : originals_.end();
  add({"Identity", name, {original == originals_.end() ? value : original->second}, {name}, {}});
  open_.back().graph->outputs.push_back({name, type});
}

Name OnnxBuilder::constant(const Tensor& value, std::string_view hint) {
  const auto weight = weight_names_.find(value.bytes().data());
  const bool is_weight = weight != weight_names_.end() && taken_.insert(weight->second).second;
  Name name = is_weight ? weight->second : fresh_name(hint);
  if (!is_weight && value.size() <= max_shared_elements) {
    const std::string_view bytes(reinterpret_cast<const char*>(value.bytes().data()), value.bytes().size());
    name = shared_.try_emplace(message(value.dtype(), value.shape(), bytes), name).first->second;
  }
  file_.constants[name] = value;
  return name;
}

Name OnnxBuilder::bytes(OnnxBytes value, std::string_view hint) {
  for (const auto& [name, known] : file_.byte_constants) {
    if (known == value) return name;
  }
  return file_.byte_constants.emplace(fresh_name(hint), std::move(value)).first->first;
}

Name OnnxBuilder::number(DType dtype, double value) { return constant(Tensor::full(dtype, {}, value), "number"); }

Name OnnxBuilder::integers(const Sizes& values) { return constant(Tensor::of(values), "integers"); }

Name OnnxBuilder::size(const Dim& dim) {
  if (dim.is_constant()) return constant(dim.value(), "size");
  for (const OpenGraph& around : open_) {
    for (const auto& [known, name] : around.sizes) {
      if (known == dim) return name;
    }
  }
  const auto combine = [&](const char* op, Name& total, const Name& more) {
    total = total.empty() ? more : add(op, {total, more});
  };
  Name total = DimTerms::constant_of(dim) == 0 ? "" : size(DimTerms::constant_of(dim));
  for (const DimTerms::Term& term : DimTerms::of(dim)) {
    Name product = term.factor == 1 ? "" : size(term.factor);
    for (const Expr& atom : term.atoms) {
      combine("Mul", product, atom.dtype() == int64 ? (*this)(atom) : cast((*this)(atom), int64));
    }
    combine("Add", total, product);
  }
  open_.back().sizes.emplace_back(dim, total);
  return total;
}

Name OnnxBuilder::sizes(const Shape& dims) {
  if (std::ranges::all_of(dims, &Dim::is_constant)) {
    Sizes values;
    for (const Dim& dim : dims) values.push_back(dim.value());
    return integers(values);
  }
  std::vector<Name> parts;
  for (const Dim& dim : dims) parts.push_back(dim.is_constant() ? integers({dim.value()}) : as_vector(size(dim)));
  return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", 0}});
}

Name OnnxBuilder::where(const Name& condition, const Name& a, const Name& b, DType dtype) {
  if (dtype != boolean) return add("Where", {condition, a, b});
  return add("Or", {add("And", {condition, a}), add("And", {add("Not", {condition}), b})});
}

Name OnnxBuilder::flip(const Name& x, std::int64_t axis) {
  const Name before_first = integers({std::numeric_limits<std::int64_t>::min()});
  return add("Slice", {x, integers({-1}), before_first, integers({axis}), integers({-1})});
}

Name OnnxBuilder::slice(const Name& x, std::int64_t axis, const Dim& begin, const Dim& end) {
  return add("Slice", {x, sizes({begin}), sizes({end}), integers({axis})});
}

Name OnnxBuilder::reshape(const Name& x, const Shape& shape) {
  return add("Reshape", {x, sizes(shape)}, {{"allowzero", 1}});
}

Name OnnxBuilder::secured(const Name& result, const Type& type) {
  if (!type.array && std::ranges::all_of(type.shape, &Dim::is_constant)) return result;
  Name copy = add("Slice", {result, integers(Sizes(type.shape.size() + (type.array ? 1 : 0))), add("Shape", {result})});
  originals_[copy] = result;
  return copy;
}

// ONNX has no assertion, but a write past the end of a table is an error. A read is not, in OpenVINO.
Name OnnxBuilder::checked(const Name& x, const Type& type, const Dim& count, std::string_view what) {
  const DType dtype = type.dtype;
  if (type.shape.empty()) return add("Squeeze", {checked(as_vector(x), {dtype, {1}}, count, what), integers({0})});
  const Name wide = dtype == int64 ? x : cast(x, int64);
  const Name outside = add("Or", {add("Less", {wide, size(0)}), add("GreaterOrEqual", {wide, size(count)})});
  const Name faults = add("ReduceSum", {cast(outside, int64)});
  const Name table = constant(Tensor::zeros(dtype, Sizes(type.shape.size(), 1)), "zero");
  const Name zero = fresh_name("zero");
  add({"ScatterElements", fresh_name(message(what, " is out of range")), {table, faults, table}, {zero}, {}});
  return add("Add", {x, zero});
}

Name OnnxBuilder::checked(const Expr& x, const Dim& count, std::string_view what) {
  const bool is_checked = made_by(x, op::check_index) && x.node()->attributes.dims[0] == count;
  return is_checked ? (*this)(x) : checked((*this)(x), type_of(x), count, what);
}

}  // namespace gyre
