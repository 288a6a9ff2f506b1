#include "model/named_runner.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {
namespace {

bool has_shape_of(const Tensor& value, const Expr& input) {
  const auto fits = [](std::int64_t size, const Dim& dim) { return !dim.is_constant() || dim == size; };
  return std::ranges::equal(value.shape(), input.shape(), fits);
}

Tensor zero_state(const NamedCall::Port& input) {
  if (!input.is_state) fail<InputError>("the input ", in_quotes(input.name), " is missing");
  Sizes shape;
  for (const Dim& size : input.value.shape()) shape.push_back(size.value());
  return Tensor::zeros(input.value.dtype(), shape);
}

Tensor suited(const Tensor& value, const NamedCall::Port& input) {
  const auto mismatch = [&](const char* detail) {
    fail<InputError>("the input ", in_quotes(input.name), " is ", input.value, ", but got ", value.dtype(),
                     value.shape(), detail);
  };
  if (!has_shape_of(value, input.value)) mismatch("");
  for (int axis = 0; axis < value.rank(); ++axis) {
    // The importer relies on it, to tell which way a slice or a branch goes.
    if (value.shape()[axis] == 0 && input.value.shape(axis) != 0) mismatch("; a free axis must not be empty");
  }
  Tensor converted = value.cast(input.value.dtype());
  if (!is_floating(converted.dtype()) && converted.dtype() != value.dtype() &&
      converted.to_vector<double>() != value.to_vector<double>()) {
    mismatch(", with values that its type cannot hold");
  }
  return converted;
}

}  // namespace

NamedRunner::NamedRunner(const SavedModel& model, const Hardware& hardware)
    : call_(named_call_from_json(model, graph_)) {
  std::vector<Expr> inputs;
  std::vector<Expr> outputs;
  for (const NamedCall::Port& input : call_.inputs) inputs.push_back(input.value);
  for (const NamedCall::Port& output : call_.outputs) outputs.push_back(output.value);
  function_ = compile(inputs, outputs, hardware.options());
}

bool NamedRunner::are_sequences(const std::map<std::string, Tensor>& inputs) const {
  bool has_state = false;
  bool differs = false;
  for (const NamedCall::Port& input : call_.inputs) {
    const auto given = inputs.find(input.name);
    has_state = has_state || input.is_state;
    if (given == inputs.end()) continue;
    if (input.is_state || given->second.rank() != 3) return false;
    differs = differs || !has_shape_of(given->second, input.value);
  }
  return has_state && differs;
}

std::map<std::string, Tensor> NamedRunner::run(const std::map<std::string, Tensor>& inputs) const {
  std::vector<std::string> names;
  for (const NamedCall::Port& input : call_.inputs) names.push_back(input.name);
  for (const auto& [name, value] : inputs) {
    if (std::ranges::count(names, name) == 0)
      fail<InputError>("the model has no input ", in_quotes(name), "; ", suggestion(name, names));
  }
  std::vector<Tensor> arguments;
  for (const NamedCall::Port& input : call_.inputs) {
    const auto given = inputs.find(input.name);
    arguments.push_back(given == inputs.end() ? zero_state(input) : suited(given->second, input));
  }
  const std::vector<Tensor> values = function_.call(arguments);
  std::map<std::string, Tensor> results;
  for (std::size_t i = 0; i < values.size(); ++i) results[call_.outputs[i].name] = values[i];
  return results;
}

}  // namespace gyre
