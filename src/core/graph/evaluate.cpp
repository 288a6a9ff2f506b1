#include "core/graph/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/graph/dim_terms.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/graph/tensor_storage.hpp"
#include "core/loops/loop.hpp"
#include "core/ops/checks.hpp"

namespace gyre {
namespace {

bool has_nan(const Tensor& tensor) {
  return is_floating(tensor.dtype()) &&
         std::ranges::any_of(tensor.to_vector<double>(), [](double value) { return std::isnan(value); });
}

/// Element `index` along the first axis.
Tensor element(const Tensor& tensor, std::int64_t index) {
  Tensor result = Tensor::zeros(tensor.dtype(), Sizes(tensor.shape().begin() + 1, tensor.shape().end()));
  const std::span<std::byte> bytes = result.mutable_bytes();
  copy_bytes(bytes.data(), tensor.bytes().data() + static_cast<std::size_t>(index) * bytes.size(), bytes.size());
  return result;
}

void set_element(Tensor& tensor, std::int64_t index, const Tensor& value) {
  const std::span<const std::byte> bytes = value.bytes();
  copy_bytes(tensor.mutable_bytes().data() + static_cast<std::size_t>(index) * bytes.size(), bytes.data(),
             bytes.size());
}

/// `value`, with the rows that are not active taken from `otherwise`, or else zero.
Tensor choose_rows(const std::vector<bool>& active, const Tensor& value, const Tensor* otherwise = nullptr) {
  Tensor result = otherwise != nullptr ? *otherwise : Tensor::zeros(value.dtype(), value.shape());
  for (std::int64_t row = 0; row < std::ssize(active); ++row) {
    if (active[static_cast<std::size_t>(row)]) set_element(result, row, element(value, row));
  }
  return result;
}

class Interpreter {
 public:
  Interpreter(Bindings bindings, bool check_nan) : values_(std::move(bindings)), check_nan_(check_nan) {}

  std::vector<Tensor> results(std::span<const Expr> results) {
    const Scope* root = root_scope(results[0].graph());
    std::vector<Node*> nodes = nodes_needed(results, root);
    std::erase_if(nodes, [&](const Node* node) { return values_.contains(node->output()); });
    for (const Node* node : nodes) run(*node);
    std::vector<Tensor> values;
    values.reserve(results.size());
    for (const Expr& result : results) values.push_back(value(result));
    if (check_nan_ && std::ranges::any_of(values, has_nan)) blame_leaf(nodes_needed(results, root));
    return values;
  }

 private:
  const Tensor& value(const Expr& x) const {
    const auto found = values_.find(x);
    if (found == values_.end()) fail("the value ", x, " is inside the body of '", x.node()->scope->name, "'");
    return found->second;
  }

  std::int64_t size(const Dim& dim) const {
    return DimTerms::evaluate(dim, [&](const Expr& atom) { return integer_at(value(atom)); });
  }

  Sizes sizes(const Shape& shape) const {
    Sizes result;
    for (const Dim& dim : shape) result.push_back(size(dim));
    return result;
  }

  void run(const Node& node) {
    if (node.op == &op::loop) {
      run_loop(node);
    } else if (node.op == &op::custom_gradient) {
      const std::size_t first = node.attributes.gradient->input_gradients.size();
      for (const Expr& x : node.outputs())
        values_[x] = value(node.operands[first + static_cast<std::size_t>(x.output())]);
    } else if (node.op == &op::constant) {
      values_[node.output()] = node.attributes.tensor;
    } else if (node.op == &op::variable) {
      values_[node.output()] = read_variable(node.attributes.variable, sizes(node.attributes.dims));
    } else if (node.op->evaluate == nullptr) {
      fail("no value is given for the ", node.op == &op::input ? "input '" : "size '", node.attributes.text, "'");
    } else {
      run_plain(node);
    }
  }

  void run_plain(const Node& node) {
    std::vector<const Tensor*> operands;
    operands.reserve(node.operands.size());
    for (const Expr& operand : node.operands) operands.push_back(&value(operand));
    const Type& type = node.types[0];
    Sizes shape = sizes(type.shape);
    if (type.array) shape.insert(shape.begin(), 0);
    const Sizes dims = sizes(node.attributes.dims);
    Tensor result;
    if (node.op->traits.updates_operand) {
      TensorStorage::assign(result, *operands[0]);
    } else if (!node.op->traits.view) {
      result = Tensor::zeros(type.dtype, shape);
    }
    node.op->evaluate({node, operands, dims, result});
    if (check_nan_ && has_nan(result) && std::ranges::none_of(operands, [](const Tensor* x) { return has_nan(*x); })) {
      fail("the first NaN comes from ", node.op->name, " (", node.output(), ")",
           node.layer.empty() ? "" : message(" in layer '", node.layer, "'"), location_);
    }
    values_[node.output()] = std::move(result);
  }

  void blame_leaf(const std::vector<Node*>& nodes) const {
    for (const Node* node : nodes) {
      if (node->op->evaluate != nullptr || !node->operands.empty() || !has_nan(value(node->output()))) continue;
      const Attributes& attributes = node->attributes;
      fail("the first NaN comes from the ", node->op->name, " '",
           attributes.variable.defined() ? attributes.variable.name() : attributes.text, "'");
    }
  }

  void run_loop(const Node& node) {
    const Loop& loop = loop_of(node);
    const std::int64_t steps = loop.steps ? size(*loop.steps) : std::numeric_limits<std::int64_t>::max();
    const Tensor lengths = loop.lengths.defined() ? value(loop.lengths) : Tensor::zeros(int64, {0});
    check_steps(loop, steps, &lengths);
    std::vector<Tensor> carries;
    carries.reserve(loop.carries.size());
    for (const Loop::Carry& carry : loop.carries) carries.push_back(value(carry.initial));
    std::vector<std::vector<Tensor>> outputs(loop.outputs.size());

    const std::string outer_location = location_;
    std::int64_t taken = 0;
    for (bool proceed = !loop.stops() || value(loop.enter).item<bool>(); proceed && taken < steps; ++taken) {
      const std::int64_t index = loop.reverse ? steps - 1 - taken : taken;
      if (check_nan_) location_ = message(", at step ", index, " of loop '", loop.name, "'", outer_location);
      std::vector<bool> active;
      for (std::int64_t row = 0; row < lengths.size(); ++row) active.push_back(index < integer_at(lengths, row));
      run_step(loop, index, active, carries);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Tensor& output = value(loop.outputs[i].value);
        outputs[i].push_back(loop.outputs[i].per_row ? choose_rows(active, output) : output);
      }
      proceed = !loop.stops() || value(loop.proceed).item<bool>();
    }
    location_ = outer_location;

    const LoopResults results(node);
    values_[results.steps_taken] = taken;
    for (std::size_t i = 0; i < carries.size(); ++i) values_[results.finals[i]] = carries[i];
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      Tensor stack = Tensor::zeros(results.stacks[i].dtype(), sizes(results.stacks[i].shape()));
      for (std::int64_t step = 0; step < taken; ++step) {
        set_element(stack, loop.reverse ? taken - 1 - step : step, outputs[i][static_cast<std::size_t>(step)]);
      }
      values_[results.stacks[i]] = std::move(stack);
    }
  }

  void run_step(const Loop& loop, std::int64_t index, const std::vector<bool>& active, std::vector<Tensor>& carries) {
    values_[loop.scope->index] = index;
    if (loop.active.defined()) values_[loop.active] = Tensor::of(active);
    for (std::size_t i = 0; i < carries.size(); ++i) {
      values_[loop.carries[i].parameter] = loop.carries[i].per_row ? choose_rows(active, carries[i]) : carries[i];
    }
    for (const Loop::Sequence& sequence : loop.sequences) {
      const Tensor slice = element(value(sequence.source), index);
      values_[sequence.parameter] = sequence.per_row ? choose_rows(active, slice) : slice;
    }
    for (const Node* node : loop.nodes) run(*node);
    for (std::size_t i = 0; i < carries.size(); ++i) {
      const Tensor& next = value(loop.carries[i].next);
      carries[i] = loop.carries[i].per_row ? choose_rows(active, next, &carries[i]) : next;
    }
  }

  Bindings values_;
  bool check_nan_;
  /// The steps of the loops that are running, innermost first.
  std::string location_;
};

}  // namespace

void check_steps(const Loop& loop, std::int64_t steps, const Tensor* lengths) {
  if (steps < 0) fail("loop '", loop.name, "': the number of steps is ", steps, ", but cannot be negative");
  for (std::int64_t row = 0; lengths != nullptr && row < lengths->size(); ++row)
    check_length(loop, steps, row, integer_at(*lengths, row));
}

void check_length(const Loop& loop, std::int64_t steps, std::int64_t row, std::int64_t length) {
  if (length < 0 || length > steps)
    fail("loop '", loop.name, "': row ", row, " has the length ", length, ", but lengths must be from 0 to ", steps);
}

Tensor read_variable(const Variable& variable, std::span<const std::int64_t> shape) {
  VariableState& state = VariableState::of(variable);
  state.fetch();
  if (state.is_random_state) {
    const std::scoped_lock lock(state.mutex);
    Tensor present = state.value;
    ++state.value.mutable_values<std::int64_t>()[0];
    return present;
  }
  if (state.blank) return Tensor::zeros(state.value.dtype(), Sizes(shape.begin(), shape.end()));
  if (!std::ranges::equal(state.value.shape(), shape)) {
    fail("the carried state '", state.name, "' is ", state.value, ", but this call needs the shape ",
         Sizes(shape.begin(), shape.end()), "; reset it before changing the batch size");
  }
  return state.value;
}

void bind_input(const Expr& input, const Tensor& value, Bindings& bindings) {
  const auto mismatch = [&](const std::string& detail) {
    fail("the input '", input.node()->attributes.text, "' is ", input, ", but the value given is ", value, detail);
  };
  const bool converts = value.rank() == 0 && (is_floating(input.dtype()) ||
                                              value.cast(input.dtype()).item<double>() == value.item<double>());
  if (value.rank() != input.rank() || (value.dtype() != input.dtype() && !converts)) mismatch("");
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Dim& dim = input.shape(axis);
    const std::int64_t given = value.shape()[static_cast<std::size_t>(axis)];
    std::vector<Expr> atoms;
    collect_atoms(dim, atoms);
    if (atoms.size() == 1 && Dim::of(atoms[0]) == dim) bindings.try_emplace(atoms[0], given);
    const std::int64_t expected = DimTerms::evaluate(dim, [&](const Expr& atom) {
      if (!bindings.contains(atom)) mismatch(message("; an earlier input must decide the size '", Dim::of(atom), "'"));
      return integer_at(bindings.at(atom));
    });
    if (expected != given) mismatch(dim.is_constant() ? "" : message(", and ", dim, " is ", expected, " in this call"));
  }
  bindings[input] = value.cast(input.dtype());
}

std::vector<Tensor> evaluate(std::span<const Expr> results, Bindings bindings, bool check_nan) {
  return results.empty() ? std::vector<Tensor>() : Interpreter(std::move(bindings), check_nan).results(results);
}

}  // namespace gyre
