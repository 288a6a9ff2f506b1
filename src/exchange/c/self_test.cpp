#include "exchange/c/self_test.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "compile/passes.hpp"
#include "core/graph/evaluate.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/ops/int8.hpp"
#include "core/signature/series_details.hpp"
#include "exchange/c/text.hpp"
#include "model/compile_model.hpp"
#include "model/file/int8_weights.hpp"

namespace gyre::c {
namespace {

constexpr std::int64_t tested_steps = 8;
/// Of each call's outputs.
constexpr std::size_t most_compared = 32;
/// As a share of the largest output. It leaves room for another compiler's rounding.
constexpr float tolerance = 1e-4F;
/// In an int8 model, that rounding can tip an activation to the next whole number, and all later ones may follow. Two
/// right builds then differ by about what the rounding of activations does to the output. This many times that passes.
constexpr float int8_margin = 4;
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

using NamedInputs = std::map<std::string, Tensor>;

/// All of `history`, as one sequence.
NamedInputs name_inputs(const SavedModel& model, const FunctionBody& function,
                        const std::vector<std::vector<float>>& history) {
  NamedInputs named;
  for (std::size_t i = 0; i < history.size(); ++i) {
    const Field& field = model.signature.inputs[i];
    Sizes shape = function.input_shapes[i];
    shape[0] *= std::ssize(history[i]) / Value{.shape = shape}.size();
    named[field.name] = Tensor::of(shape, history[i]).cast(field.dtype());
    if (field.ragged) named[field.lengths_name()] = Tensor::full(int32, {1}, static_cast<double>(shape[0]));
  }
  return named;
}

/// The last `output_shapes` of each output, side by side.
std::vector<float> predict(const SavedModel& model, const Predictor& predictor, const FunctionBody& function,
                           const NamedInputs& named) {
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

class FloatActivations : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (!is_int8(node)) return copy(node);
    Attributes attributes = attributes_of(node);
    attributes.text.clear();
    return {apply(*node.op, (*this)(node.operands), attributes)};
  }
};

/// The most that the rounding of activations changes an output.
float int8_error(const SavedModel& model, const NamedInputs& named) {
  const std::vector<Field>& fields = model.signature.inputs;
  const auto sequence = std::ranges::find_if(fields, &Field::per_step);
  const std::int64_t steps = sequence == fields.end() ? 1 : named.at(sequence->name).shape()[0];
  const FixedModel fixed = fix_sizes(model, steps, /*with_state=*/false);
  const auto outputs_of = [&](const Program& program) {
    Bindings bindings;
    for (std::size_t i = 0; i < fields.size(); ++i) bind_input(program.inputs[i], named.at(fields[i].name), bindings);
    std::vector<float> outputs;
    for (const Tensor& output : evaluate(program.results, std::move(bindings)))
      std::ranges::copy(output.values<float>(), std::back_inserter(outputs));
    return outputs;
  };
  const Program program = extract_program(fixed.inputs, fixed.outputs, {});
  const std::vector<float> rounded = outputs_of(program);
  const std::vector<float> exact = outputs_of(rewrite_program<FloatActivations>(program));
  float most = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (const float error = std::abs(rounded[i] - exact[i]); std::isfinite(error)) most = std::max(most, error);
  }
  return most;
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
  float allowed = 0;
  for (std::int64_t call = 0; call < calls; ++call) {
    for (std::size_t i = 0; i < history.size(); ++i) {
      const Field& field = model.signature.inputs[i];
      const bool is_new = call == 0 || field.per_step();
      const std::vector<float> values =
          is_new ? draw(model.signature, field, function.input_shapes[i], random) : history[i];
      if (is_new) history[i].insert(history[i].end(), values.begin(), values.end());
      inputs.insert(inputs.end(), values.begin(), values.end());
    }
    const NamedInputs named = name_inputs(model, function, history);
    const std::vector<float> outputs = predict(model, predictor, function, named);
    if (is_quantized(model)) allowed = std::max(allowed, int8_margin * int8_error(model, named));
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
  allowed += tolerance * std::max(largest, 0.01F);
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
      "] - wanted) <= ", literal(float32, allowed), ")) return 1;\n      }\n    }\n  }\n");
}

}  // namespace gyre::c
