#include <algorithm>
#include <cmath>

#include "core/messages/suggest.hpp"
#include "core/signature/series_details.hpp"
#include "core/streaming/loop_carrier.hpp"
#include "gyre/core/error.hpp"
#include "model/compile_model.hpp"

namespace gyre {
namespace {

constexpr std::int64_t trial_steps = 4;
constexpr double trial_tolerance = 1e-3;

Sizes sizes_of(const Expr& x) {
  Sizes shape;
  for (const Dim& size : x.shape()) shape.push_back(size.value());
  return shape;
}

/// Values in the field's usual range that differ from step to step, for `input` from the step `first` on.
Tensor trial_input(const Signature& signature, const Field& field, const Expr& input, std::int64_t first) {
  const TransformDetails transform = TransformDetails::read(signature);
  const Sizes shape = sizes_of(input);
  Tensor values = Tensor::zeros(float64, shape);
  std::int64_t position = field.per_step() ? first * values.size() / shape[0] : 0;
  for (double& value : values.mutable_values<double>()) {
    const std::int64_t column = position % field.width();
    value = field.is_label() ? static_cast<double>(column) : std::sin(static_cast<double>(position + 1));
    if (std::ssize(field.scale) == field.width()) value *= field.scale[column];
    if (std::ssize(field.offset) == field.width()) value += field.offset[column];
    if (!field.is_label() && transform.covers(column)) value = transform.invert(value);
    ++position;
  }
  return values.cast(input.dtype());
}

std::vector<Tensor> run_trial(const SavedModel& model, const FixedModel& fixed, std::int64_t first,
                              const std::vector<Tensor>& state) {
  std::vector<Tensor> arguments;
  for (const Field& field : model.signature.inputs)
    arguments.push_back(trial_input(model.signature, field, fixed.inputs[arguments.size()], first));
  arguments.insert(arguments.end(), state.begin(), state.end());
  while (arguments.size() < fixed.inputs.size()) {
    const Expr& input = fixed.inputs[arguments.size()];
    arguments.push_back(Tensor::zeros(input.dtype(), sizes_of(input)));
  }
  return compile(fixed.inputs, fixed.outputs, {.device = Device::reference()}).call(arguments);
}

bool steps_equal_whole(const SavedModel& model) {
  const std::vector<Tensor> whole = run_trial(model, fix_sizes(model, trial_steps, /*with_state=*/false), 0, {});
  const FixedModel one_step = fix_sizes(model, 1, /*with_state=*/true);
  std::vector<Tensor> state;
  for (std::int64_t step = 0; step < trial_steps; ++step) {
    const std::vector<Tensor> results = run_trial(model, one_step, step, state);
    state.assign(results.begin() + std::ssize(whole), results.end());
    for (std::size_t i = 0; i < whole.size(); ++i) {
      const bool per_step = model.outputs[i].per_step;
      if (!per_step && step + 1 < trial_steps) continue;
      if (whole[i].size() != results[i].size() * (per_step ? trial_steps : 1)) return false;
      const std::span<const float> expected = whole[i].values<float>().subspan(per_step ? step * results[i].size() : 0);
      double largest = 1;
      for (const float value : expected) largest = std::max<double>(largest, std::abs(value));
      for (std::int64_t k = 0; k < results[i].size(); ++k) {
        if (std::abs(results[i].values<float>()[k] - expected[k]) > trial_tolerance * largest) return false;
      }
    }
  }
  return true;
}

/// A model that rejects the trial's inputs has not failed it.
bool fails_trial(const SavedModel& model) {
  try {
    return !steps_equal_whole(model);
  } catch (const Error&) {
    return false;
  }
}

void mark_not_causal(SavedModel& model, const Node& obstacle) {
  model.causal = false;
  if (!obstacle.layer.empty()) model.non_causal_layer = "the layer " + in_quotes(obstacle.layer);
}

}  // namespace

void complete_stream_state(SavedModel& model, bool has_weights) {
  if (!model.causal || std::ranges::none_of(model.signature.inputs, &Field::per_step)) return;
  std::vector<StepFlow::Output> outputs;
  outputs.reserve(model.outputs.size());
  for (const SavedModel::Output& output : model.outputs)
    outputs.push_back({output.value, output.per_step, output.lengths});
  const StepFlow flow(model.signature, outputs);
  if (flow.obstacle() != nullptr) return mark_not_causal(model, *flow.obstacle());

  LoopCarrier carrier(*model.graph, flow, model.state, LoopCarrier::Side::test);
  for (SavedModel::Output& output : model.outputs) {
    output.value = carrier.rewritten(output.value);
    output.lengths = carrier.rewritten(output.lengths);
  }
  for (SavedModel::Measure& measure : model.measures) measure.value = carrier.rewritten(measure.value);
  model.state = carrier.updates();
  if (has_weights && flow.trusted() != nullptr && fails_trial(model)) mark_not_causal(model, *flow.trusted());
}

}  // namespace gyre
