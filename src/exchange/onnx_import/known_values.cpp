#include "exchange/onnx_import/known_values.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/dim_terms.hpp"
#include "core/graph/evaluate.hpp"
#include "core/graph/op.hpp"
#include "core/graph/tensor_storage.hpp"
#include "core/loops/loop.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"

namespace gyre::onnx_import {
namespace {

/// Each node's results are looked at as it is made, so only a single huge node goes this deep.
constexpr int max_depth = 200;
constexpr double max_constant_elements = 0x1p20;
constexpr std::int64_t max_computed_elements = std::int64_t{1} << 25;

struct Deeper {
  explicit Deeper(int& counter) : depth(++counter) {}
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;
  ~Deeper() { --depth; }

  int& depth;
};

/// Infinite for a shape that is not constant. An empty axis counts as 1, since kernels still walk the others.
double extent_of(const Shape& shape) {
  double count = 1;
  for (const Dim& size : shape)
    count *= size.is_constant() ? std::max(std::abs(static_cast<double>(size.value())), 1.0) : INFINITY;
  return count;
}

/// Roughly how many operations the nodes take. Infinite if that, or their values, depend on the inputs.
double cost_of(const std::vector<Node*>& nodes) {
  double cost = 0;
  for (const Node* node : nodes) {
    if (node->op == &op::input || node->op == &op::symbol) return INFINITY;
    double own = 0;
    for (const Type& type : node->types) own += type.array ? INFINITY : extent_of(type.shape);
    if (node->op == &op::matmul || node->op == &op::batch_matmul) own *= extent_of({node->operands[0].shape(-1)});
    if (node->op == &op::loop) {
      const Loop& loop = loop_of(*node);
      own += loop.steps ? extent_of({*loop.steps}) * (1 + cost_of(loop.nodes)) : INFINITY;
    }
    cost += own;
  }
  return cost;
}

Tensor run_op(const Node& node, const std::vector<const Tensor*>& operands, DType dtype) {
  Tensor result;
  if (node.op->traits.updates_operand) {
    TensorStorage::assign(result, *operands[0]);
  } else if (!node.op->traits.view) {
    result = Tensor::zeros(dtype, *constant_sizes(node.types[0].shape));
  }
  const Sizes dims = *constant_sizes(node.attributes.dims);
  node.op->evaluate({node, operands, dims, result});
  return result;
}

/// Which element of `from` each element of `to` repeats.
std::int64_t broadcast_source(std::int64_t position, const Shape& from, const Shape& to) {
  std::int64_t source = 0;
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= from.size(); ++back) {
    const std::int64_t own = from[from.size() - back].value();
    const std::int64_t size = to[to.size() - back].value();
    source += position % size % own * stride;
    position /= size;
    stride *= own;
  }
  return source;
}

}  // namespace

std::optional<Sizes> constant_sizes(const Shape& shape) {
  Sizes sizes;
  for (const Dim& size : shape) {
    if (!size.is_constant()) return std::nullopt;
    sizes.push_back(size.value());
  }
  return sizes;
}

const Tensor* KnownValues::constant(const Expr& x) {
  if (made_by(x, op::constant)) return &x.node()->attributes.tensor;
  auto found = constants_.find(x);
  if (found == constants_.end()) {
    if (depth_ > max_depth) return nullptr;
    const Deeper deeper(depth_);
    found = constants_.emplace(x, compute(*x.node())).first;
  }
  return found->second ? &*found->second : nullptr;
}

std::optional<Tensor> KnownValues::compute(const Node& node) {
  if (node.op->evaluate == nullptr || !node.sizes.empty()) return std::nullopt;
  const double cost = cost_of({const_cast<Node*>(&node)});
  if (cost > max_constant_elements || computed_elements_ > max_computed_elements) return std::nullopt;
  std::vector<const Tensor*> operands;
  for (const Expr& operand : node.operands) {
    if (operands.emplace_back(constant(operand)) == nullptr) return std::nullopt;
  }
  computed_elements_ += static_cast<std::int64_t>(cost);
  for (const Tensor* operand : operands) computed_elements_ += operand->size();
  return run_op(node, operands, node.types[0].dtype);
}

std::optional<Tensor> KnownValues::fixed_value(const Expr& x) {
  if (const Tensor* value = constant(x)) return *value;
  const Scope* root = root_scope(graph_);
  if (x.node()->scope != root || computed_elements_ > max_computed_elements) return std::nullopt;
  const std::vector<Node*> nodes = nodes_needed({&x, 1}, root);
  computed_elements_ += std::ssize(nodes);
  const double cost = cost_of(nodes);
  if (cost > max_constant_elements) return std::nullopt;
  computed_elements_ += static_cast<std::int64_t>(cost);
  return evaluate({&x, 1}, {})[0];
}

bool KnownValues::has_dims(const Expr& x) {
  return !is_floating(x.dtype()) && !type_of(x).array && extent_of(x.shape()) <= max_elements;
}

Shape KnownValues::dims(const Expr& x) {
  if (!has_dims(x)) fail("it needs a few integers, but got ", x);
  if (const auto found = dims_.find(x); found != dims_.end()) return found->second;
  Elements elements;
  if (const Tensor* value = constant(x)) {
    const Sizes values = value->to_vector<std::int64_t>();
    elements.emplace(values.begin(), values.end());
  } else if (element_count(x.shape()) == 0) {
    elements.emplace();
  } else if (depth_ <= max_depth) {
    const Deeper deeper(depth_);
    elements = follow(*x.node());
  }
  return dims_[x] = elements ? *elements : run_time_elements(x);
}

Expr KnownValues::folded(const Expr& x) {
  if (made_by(x, op::constant)) return x;
  if (const Tensor* value = constant(x)) return value->size() <= max_elements ? graph_.constant(*value) : x;
  const std::optional<Sizes> values = has_dims(x) ? constant_sizes(dims(x)) : std::nullopt;
  return values ? graph_.constant(Tensor::of(*constant_sizes(x.shape()), *values).cast(x.dtype())) : x;
}

Shape KnownValues::run_time_elements(const Expr& x) {
  // Beside the value itself, so that loops further in see sizes that do not change from step to step.
  const ReopenedScope beside(graph_, x.node()->scope);
  const std::int64_t count = element_count(x.shape()).value();
  const Expr whole = cast(x, int64);
  Shape elements;
  for (std::int64_t i = 0; i < count; ++i) {
    const Expr element = x.rank() == 0 ? whole : reshape(whole, {count})[i];
    if (x.dtype() == boolean) least_[element] = 0;
    elements.push_back(Dim::of(element));
  }
  return elements;
}

KnownValues::Elements KnownValues::follow(const Node& node) {
  if (node.op == &op::size_value) return node.attributes.dims;
  if (node.operands.empty() || !node.sizes.empty() || !std::ranges::all_of(node.operands, has_dims))
    return std::nullopt;
  if (node.op->traits.view && !node.op->traits.may_fail) return dims(node.operands[0]);
  if (node.op->traits.elementwise) return follow_elementwise(node);
  constexpr const Op* layouts[] = {&op::broadcast, &op::transpose, &op::flip,  &op::slice,
                                   &op::pad,       &op::concat,    &op::gather};
  return std::ranges::count(layouts, node.op) > 0 ? follow_layout(node) : std::nullopt;
}

/// Has the op's own kernel move the elements' numbers. Padding is number 0.
KnownValues::Elements KnownValues::follow_layout(const Node& node) {
  Shape all{0};
  std::vector<Tensor> numbered;
  for (const Expr& operand : node.operands) {
    if (node.op == &op::gather && !numbered.empty()) {
      const Tensor* indices = constant(folded(operand));
      if (indices == nullptr) return std::nullopt;
      numbered.push_back(*indices);
      continue;
    }
    Sizes numbers;
    for (const Dim& element : dims(operand)) {
      numbers.push_back(std::ssize(all));
      all.push_back(element);
    }
    numbered.push_back(Tensor::of(*constant_sizes(operand.shape()), numbers));
  }
  std::vector<const Tensor*> operands;
  for (const Tensor& tensor : numbered) operands.push_back(&tensor);
  Shape moved;
  for (const std::int64_t number : run_op(node, operands, int64).to_vector<std::int64_t>())
    moved.push_back(all[number]);
  return moved;
}

KnownValues::Elements KnownValues::follow_elementwise(const Node& node) {
  const Shape& shape = node.types[0].shape;
  std::vector<Shape> operands;
  for (const Expr& operand : node.operands) operands.push_back(dims(operand));
  Shape results;
  Elements at_run_time;
  for (std::int64_t i = 0; i < element_count(shape).value(); ++i) {
    Shape given;
    for (std::size_t k = 0; k < operands.size(); ++k)
      given.push_back(operands[k][broadcast_source(i, node.operands[k].shape(), shape)]);
    std::optional<Dim> result;
    try {
      result = element_of(node, given);
    } catch (const Error&) {
      result.reset();  // Too large for a size, which the op itself may not mind.
    }
    if (!result && !at_run_time) at_run_time = run_time_elements(node.output());
    results.push_back(result ? *result : (*at_run_time)[i]);
  }
  return results;
}

std::optional<Dim> KnownValues::is_less(const Dim& a, const Dim& b) {
  if (at_least(b - a, 1)) return 1;
  // No size comes near the constants that stand for "no bound".
  if (b.is_constant() && !a.is_constant() && b.value() >= std::int64_t{1} << 62) return 1;
  return at_least(a - b, 0) ? std::optional<Dim>(0) : std::nullopt;
}

std::optional<Dim> KnownValues::element_of(const Node& node, const Shape& operands) {
  const Op* kind = node.op;
  const Dim& a = operands.front();
  const Dim& b = operands.back();
  if (kind == &op::add) return a + b;
  if (kind == &op::subtract) return a - b;
  if (kind == &op::multiply) return a * b;
  if (kind == &op::negate) return 0 - a;
  if (kind == &op::abs) return larger(a, 0 - a);
  if (kind == &op::maximum) return larger(a, b);
  if (kind == &op::minimum) return smaller(a, b);
  if (kind == &op::floor_divide && at_least(b, 1)) return a / b;
  if (kind == &op::less) return is_less(a, b);
  if (kind == &op::less_equal) return is_less(a, b + 1);
  if (kind == &op::equal && a == b) return 1;
  if (kind == &op::equal && (at_least(a - b, 1) || at_least(b - a, 1))) return 0;
  if (kind == &op::logical_not && a.is_constant()) return 1 - a;
  if (kind == &op::logical_and && (a.is_constant() || b.is_constant())) return a * b;
  if (kind == &op::logical_or && (a.is_constant() || b.is_constant())) return a + b - a * b;
  if (kind == &op::select && (a.is_constant() || operands[1] == b)) return a == 0 ? b : operands[1];
  if (kind != &op::cast) return std::nullopt;
  if (a.is_constant()) return Tensor(a.value()).cast(node.types[0].dtype).item<std::int64_t>();
  if (node.types[0].dtype != boolean) return a;
  return at_least(a, 1) ? std::optional<Dim>(1) : std::nullopt;
}

std::optional<std::int64_t> KnownValues::least_of_atom(const Expr& atom) {
  if (const auto found = least_.find(atom); found != least_.end()) return found->second;
  if (depth_ > max_depth) return std::nullopt;
  const Deeper deeper(depth_);
  const Node& node = *atom.node();
  const Shape& parts = node.attributes.dims;
  std::optional<std::int64_t> bound;
  if (node.op == &op::symbol) bound = 1;
  // An empty optional is below every number.
  if (node.op == &op::size_larger) bound = std::max(least(parts[0]), least(parts[1]));
  if (node.op == &op::size_smaller) bound = std::min(least(parts[0]), least(parts[1]));
  if (node.op == &op::size_floor_divide) {
    if (const auto top = least(parts[0]); top && parts[1].is_constant()) bound = (Dim(*top) / parts[1]).value();
    if (!bound && at_least(parts[0], 0) && at_least(parts[1], 0)) bound = 0;
  }
  return least_[atom] = bound;
}

std::optional<std::int64_t> KnownValues::least(const Dim& dim) {
  if (dim.is_constant()) return dim.value();
  std::optional<std::int64_t> noted;
  const auto [first, last] = sizes_.equal_range(DimTerms::of(dim)[0].atoms[0]);
  for (auto size = first; size != last; ++size) {
    if (const Dim excess = dim - size->second; excess.is_constant()) noted = std::max(noted, {excess.value()});
  }
  auto total = static_cast<double>(DimTerms::constant_of(dim));
  for (const DimTerms::Term& term : DimTerms::of(dim)) {
    if (term.factor < 0) return noted;
    auto product = static_cast<double>(term.factor);
    for (const Expr& atom : term.atoms) {
      const std::optional<std::int64_t> bound = least_of_atom(atom);
      if (!bound || (*bound < 0 && term.atoms.size() > 1)) return noted;
      product *= static_cast<double>(*bound);
    }
    total += product;
  }
  if (!(total >= -0x1p52)) return noted;
  return std::max(noted, {static_cast<std::int64_t>(std::min(total, 0x1p52))});
}

void KnownValues::note_size(const Dim& size) {
  if (size.is_constant() || at_least(size, 0)) return;
  const Expr atom = DimTerms::of(size)[0].atoms[0];
  if (size == Dim::of(atom)) least_[atom] = 0;
  sizes_.emplace(atom, size);
}

bool KnownValues::at_least(const Dim& dim, std::int64_t bound) { return least(dim) >= bound; }

bool KnownValues::never_negative(const Expr& x) {
  return has_dims(x) && std::ranges::all_of(dims(x), [&](const Dim& element) { return at_least(element, 0); });
}

Dim KnownValues::larger(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.value(), b.value());
  if (at_least(a - b, 0)) return a;
  return at_least(b - a, 0) ? b : maximum(a, b);
}

Dim KnownValues::smaller(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.value(), b.value());
  if (at_least(a - b, 0)) return b;
  return at_least(b - a, 0) ? a : minimum(a, b);
}

Dim KnownValues::is_negative(const Dim& dim) {
  if (dim.is_constant()) return dim.value() < 0 ? 1 : 0;
  return smaller(larger(0 - dim, 0), 1);
}

}  // namespace gyre::onnx_import
