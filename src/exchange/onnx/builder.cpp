#include "exchange/onnx/builder.hpp"

#include <algorithm>
#include <limits>

#include "core/dim_terms.hpp"
#include "core/message.hpp"
#include "core/op.hpp"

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
  add({"Identity", name, {value}, {name}, {}});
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

// ONNX has no assertion, but a look-up past the end of a table is an error.
Name OnnxBuilder::checked(const Name& x, DType dtype, const Dim& count, std::string_view what) {
  const Name wide = dtype == int64 ? x : cast(x, int64);
  const Name outside = add("Or", {add("Less", {wide, size(0)}), add("GreaterOrEqual", {wide, size(count)})});
  const Name zeros = fresh_name("zeros");
  const Name table = constant(Tensor::zeros(dtype, {1}), "zero");
  add({"Gather", fresh_name(message(what, " is out of range")), {table, cast(outside, int64)}, {zeros}, {}});
  return add("Add", {x, zeros});
}

}  // namespace gyre
