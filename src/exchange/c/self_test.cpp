#include "exchange/c/self_test.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/messages/message.hpp"
#include "core/signature/series_details.hpp"
#include "exchange/c/text.hpp"
#include "model/compile_model.hpp"

namespace gyre::c {
namespace {

constexpr std::int64_t tested_steps = 8;
/// Of each call's outputs.
constexpr std::size_t most_compared = 32;
/// As a share of the largest output. It leaves room for another compiler's rounding.
constexpr float tolerance = 1e-4F;
/// Stands for an output that is not finite, which code under -ffast-math could not tell.
constexpr float not_compared = 3e38F;

/// Values like the training data's.
std::vector<float> draw(const Signature& signature, const Field& field, const Sizes& shape, std::minstd_rand& random) {
  const TransformDetails transform = TransformDetails::read(signature);
  std::vector<float> values(Value{.shape = shape}.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    double value = static_cast<double>(random() % 129) / 64 - 1;
    if (!field.scale.empty()) value *= field.scale[i % field.scale.size()];
    if (!field.offset.empty()) value += field.offset[i % field.offset.size()];
    if (transform.covers(static_cast<std::int64_t>(i) % field.width())) value = transform.invert(value);
    values[i] = static_cast<float>(field.is_label() ? static_cast<double>(random() % field.labels.size()) : value);
  }
  return values;
}

/// The last `shapes` of each output, side by side, after all of `history`.
std::vector<float> predict(const SavedModel& model, const Predictor& predictor, const FunctionBody& function,
                           const std::vector<std::vector<float>>& history) {
  std::map<std::string, Tensor> named;
  for (std::size_t i = 0; i < history.size(); ++i) {
    const Field& field = model.signature.inputs[i];
    Sizes shape = function.input_shapes[i];
    shape[0] *= std::ssize(history[i]) / Value{.shape = shape}.size();
    named[field.name] = Tensor::of(shape, history[i]).cast(field.dtype());
    if (field.ragged) named[field.lengths_name()] = Tensor::full(int32, {1}, static_cast<double>(shape[0]));
  }
  std::vector<Tensor> arguments;
  for (const std::string& name : predictor.input_names) arguments.push_back(named.at(name));
  const std::vector<Tensor> results = predictor.function.call(arguments);
  std::vector<float> outputs;
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const auto position = std::ranges::find(predictor.output_names, model.outputs[i].name);
    const std::span<const float> all = results[position - predictor.output_names.begin()].values<float>();
    std::ranges::copy(all.last(Value{.shape = function.output_shapes[i]}.size()), std::back_inserter(outputs));
  }
  return outputs;
}

}  // namespace

std::string write_self_test(const SavedModel& model, const FunctionBody& function, bool is_step, std::int64_t& bytes) {
  const Predictor predictor = compile_predictor(model, {.threads = 1});
  const std::int64_t calls = is_step ? tested_steps : 1;
  std::minstd_rand random;
  std::vector<std::vector<float>> history(model.signature.inputs.size());
  std::vector<float> inputs;
  std::vector<float> expected;
  std::size_t output_size = 0;
  std::size_t spacing = 1;
  for (std::int64_t call = 0; call < calls; ++call) {
    for (std::size_t i = 0; i < history.size(); ++i) {
      const Field& field = model.signature.inputs[i];
      const bool is_new = call == 0 || field.per_step();
      const std::vector<float> values =
          is_new ? draw(model.signature, field, function.input_shapes[i], random) : history[i];
      if (is_new) history[i].insert(history[i].end(), values.begin(), values.end());
      inputs.insert(inputs.end(), values.begin(), values.end());
    }
    const std::vector<float> outputs = predict(model, predictor, function, history);
    output_size = outputs.size();
    spacing = (output_size + most_compared - 1) / most_compared;
    for (std::size_t i = 0; i < output_size; i += spacing) expected.push_back(outputs[i]);
  }
  float largest = 0;
  for (float& value : expected) {
    if (std::abs(value) < not_compared) {
      largest = std::max(largest, std::abs(value));
    } else {
      value = not_compared;
    }
  }
  bytes += 4 * (std::ssize(inputs) + std::ssize(expected));

  const std::int64_t compared = std::ssize(expected) / calls;
  const std::string indent = "\n        ";
  return message(
      "  {\n    static const float inputs[] = ", braced(literals(Tensor::of(inputs)), indent),
      ";\n    static const float expected[] = ", braced(literals(Tensor::of(expected)), indent),
      ";\n    $_scratch float output[", output_size, "];\n",
      is_step ? "    $_scratch $_state state;\n    $_reset(&state);\n" : "", "    for (int call = 0; call < ", calls,
      "; ++call) {\n      ", is_step ? "$_step(&state, " : "$_window(", "inputs + call * ", std::ssize(inputs) / calls,
      ", output);\n      for (int i = 0; i < ", compared, "; ++i) {\n        const float wanted = expected[call * ",
      compared, " + i];\n        if (wanted < ", literal(float32, not_compared), " && !(fabsf(output[i * ", spacing,
      "] - wanted) <= ", literal(float32, tolerance * std::max(largest, 0.01F)), ")) return 1;\n      }\n    }\n  }\n");
}

}  // namespace gyre::c
