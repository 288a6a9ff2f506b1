#include "exchange/onnx_import/operators/call.hpp"

#include <algorithm>
#include <numeric>

#include "core/messages/suggest.hpp"

namespace gyre::onnx_import {

Call::Call(Translator& owner, const FileNode& source, const std::vector<Value>& inputs, const Names& visible)
    : translator(owner),
      graph(owner.graph),
      known(owner.known),
      node(source),
      inputs_(inputs),
      names_(visible),
      inputs_read_(inputs.size()) {
  const Names* outermost = &names_;
  while (outermost->outer != nullptr) outermost = outermost->outer;
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.reference.empty()) {
      attributes_[name] = &attribute;
    } else if (outermost->attributes.contains(attribute.reference)) {
      attributes_[name] = outermost->attributes.at(attribute.reference);
    } else if (outermost->function == nullptr ||
               std::ranges::count(outermost->function->attributes, attribute.reference) == 0) {
      fail<Unsupported>("its attribute ", in_quotes(name), " is a function's default; inline that with onnx.inliner");
    }
  }
}

const Value& Call::value(std::size_t input) {
  if (!has(input)) fail("it lacks its input ", input + 1);
  inputs_read_[input] = true;
  return inputs_[input];
}

std::vector<Expr> Call::all_inputs() {
  std::vector<Expr> all{(*this)[0]};
  for (std::size_t i = 1; i < input_count(); ++i) all.push_back((*this)[i]);
  return all;
}

Tensor Call::constant(std::size_t input) {
  const std::optional<Tensor> fixed = known.fixed_value((*this)[input]);
  if (!fixed) {
    fail<Unsupported>("its input ", in_quotes(node.inputs[input]),
                      " must be known before the model runs; fix what it depends on with --shape or --constant");
  }
  return *fixed;
}

const Attribute* Call::find(std::string_view name, Attribute::Kind kind) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  attributes_read_.emplace(name);
  if (found->second->kind != kind) fail("its attribute ", in_quotes(name), " has the wrong type");
  return found->second;
}

const Attribute& Call::required(std::string_view name, Attribute::Kind kind) {
  const Attribute* attribute = find(name, kind);
  if (attribute == nullptr) fail("it lacks the attribute ", in_quotes(name));
  return *attribute;
}

std::int64_t Call::integer(std::string_view name, std::int64_t fallback) {
  const Attribute* attribute = find(name, Attribute::Kind::integer);
  return attribute == nullptr ? fallback : attribute->integers[0];
}

bool Call::flag(std::string_view name, bool fallback) {
  const std::int64_t given = integer(name, fallback ? 1 : 0);
  if (given != 0 && given != 1) fail<Unsupported>("its attribute ", in_quotes(name), " must be 0 or 1, not ", given);
  return given == 1;
}

double Call::real(std::string_view name, double fallback) {
  const Attribute* attribute = find(name, Attribute::Kind::real);
  return attribute == nullptr ? fallback : attribute->reals[0];
}

std::string Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const Attribute* attribute = find(name, Attribute::Kind::text);
  if (attribute == nullptr) return std::string(*choices.begin());
  const std::string& given = attribute->texts[0];
  if (std::ranges::count(choices, given) == 0)
    fail<Unsupported>("Gyre does not take ", in_quotes(given), " for its attribute ", in_quotes(name));
  return given;
}

Sizes Call::integers(std::string_view name, const Sizes& fallback) {
  const Attribute* attribute = find(name, Attribute::Kind::integers);
  return attribute == nullptr ? fallback : attribute->integers;
}

void Call::require(std::string_view name, std::int64_t supported) {
  if (const std::int64_t given = integer(name, supported); given != supported)
    fail<Unsupported>("Gyre takes only ", supported, " for its attribute ", in_quotes(name), ", not ", given);
}

int Call::axis(std::int64_t fallback, int rank) { return axis_in(integer("axis", fallback), rank); }

std::vector<int> Call::axes(std::size_t input, int rank) {
  return axes_in(has(input) ? constant_integers(input) : integers("axes"), rank);
}

std::vector<Value> Call::run(const FileGraph& body, const std::vector<Value>& inputs) {
  return translator.run(body, inputs, {.outer = &names_});
}

void Call::give(std::size_t output, Value value) {
  results_.resize(std::max(results_.size(), output + 1));
  results_[output] = std::move(value);
}

std::vector<Value> Call::finish() {
  for (const auto& [name, attribute] : attributes_) {
    if (!attributes_read_.contains(name)) fail<Unsupported>("Gyre does not take its attribute ", in_quotes(name));
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (has(i) && !inputs_read_[i]) fail<Unsupported>("Gyre does not take its input ", in_quotes(node.inputs[i]));
  }
  return std::move(results_);
}

int axis_in(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis ", axis, " in a value with ", rank, " axes");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> axes_in(const Sizes& axes, int rank) {
  std::vector<int> resolved;
  for (const std::int64_t axis : axes) {
    if (std::ranges::count(resolved, axis_in(axis, rank)) > 0) fail("it names the axis ", axis, " twice");
    resolved.push_back(axis_in(axis, rank));
  }
  return resolved;
}

std::vector<int> axis_range(int first, int end) {
  std::vector<int> axes(static_cast<std::size_t>(std::max(end - first, 0)));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Expr move_axis(const Expr& x, int from, int to) {
  std::vector<int> order = axis_range(0, x.rank());
  const int moved = axis_in(from, x.rank());
  order.erase(order.begin() + moved);
  order.insert(order.begin() + axis_in(to, x.rank()), moved);
  return transpose(x, order);
}

Shape part_of_shape(const Expr& x, int first, int end) {
  if (first < 0 || first > end || end > x.rank()) fail("the value ", x, " has too few axes");
  return {x.shape().begin() + first, x.shape().begin() + end};
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Expr along(const Expr& vector, int axis, int rank) {
  if (vector.rank() != 1) fail("it needs a vector, but got ", vector);
  return reshape(vector, joined(vector.shape(), Shape(static_cast<std::size_t>(rank - axis_in(axis, rank) - 1), 1)));
}

Shape common_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return common_shape(joined(Shape(b.size() - a.size(), 1), a), b);
  Shape common = a;
  for (std::size_t back = 1; back <= b.size(); ++back) {
    Dim& size = common[a.size() - back];
    const Dim& other = b[b.size() - back];
    if (size != other && size != 1 && other != 1 && size.is_constant() && other.is_constant())
      fail("the shapes ", a, " and ", b, " do not broadcast");
    if (size == 1 || (other != 1 && !size.is_constant())) size = other;
  }
  return common;
}

Expr vector_of(Graph& graph, const Shape& sizes) {
  if (const std::optional<Sizes> fixed = constant_sizes(sizes)) return graph.constant(Tensor::of(*fixed));
  std::vector<Expr> elements;
  for (const Dim& size : sizes) elements.push_back(graph.value_of(size));
  return stack(elements);
}

}  // namespace gyre::onnx_import
