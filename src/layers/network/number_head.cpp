#include "layers/network/number_head.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "layers/losses/likelihoods.hpp"
#include "layers/losses/quantiles.hpp"

namespace gyre {
namespace {

Expr with_column_axis(const Field& field, const Expr& raw) { return field.shape.empty() ? expand_dims(raw, -1) : raw; }

/// Numbers that are held as float64 are narrowed only once they are centred.
Expr network_units(const Field& field, const Expr& value) { return cast(field.scaled(value), float32); }

/// The mean absolute difference of steps that are `lag` apart, `[batch, width]`; 0 for a row without such a pair.
Expr mean_change(const Expr& x, const Expr& lengths, std::int64_t lag) {
  Graph& graph = x.graph();
  const Dim& steps = x.shape(0);
  const Expr end = lengths.defined() ? expand_dims(cast(lengths, int64), 1) : graph.value_of(steps);
  const Expr step = reshape(graph.iota(int64, steps), {steps, 1, 1});
  const Expr change = abs(x - slice(pad(x, 0, lag, 0), 0, 0, steps));
  return sum(select(step >= lag && step < end, change, 0), {0}) / cast(maximum(end - lag, 1), x.dtype());
}

/// The output as the parameters of a likelihood, for the level and the spread that the layers did not see.
NeuralVariable parameters_of(const Likelihood& loss, const NeuralVariable& output, const Field& field,
                             const HeadOptions& options) {
  const bool counts = dynamic_cast<const NegativeBinomial*>(&loss) != nullptr;
  if (options.window == nullptr && !counts) return output;
  const auto place = [&](const Expr& values, const Expr& level, const Expr& spread) {
    const auto of_targets = [&](const Expr& blocks) { return slice(blocks, -1, 0, field.width()); };
    return loss.placed(values, counts ? options.transform.invert(field.unscaled(of_targets(level))) : of_targets(level),
                       of_targets(spread));
  };
  if (options.window != nullptr) {
    const auto& [inner, level, spread] = *options.window;
    return lift(place, inner, level, spread).with_lengths(output.lengths());
  }
  const Expr none = output.graph().zeros(float32, {field.width()});
  return lift(place, output.with_lengths({}), none, none + 1).with_lengths(output.lengths());
}

}  // namespace

Expr network_input(const Signature& signature, const Field& field, const Expr& raw, const Expr& lengths) {
  const Expr value = with_column_axis(field, raw);
  const TransformDetails transform = TransformDetails::read(signature);
  if (transform.channels.empty() || &field != signature.inputs.data()) return network_units(field, value);
  Graph& graph = raw.graph();
  Expr applies;
  const auto restrict_to = [&](const Expr& mask) { applies = applies.defined() ? applies && mask : mask; };
  if (std::ssize(transform.channels) < field.width()) {
    std::vector<std::int32_t> chosen(field.width());
    for (std::int64_t i = 0; i < field.width(); ++i) chosen[i] = transform.covers(i) ? 1 : 0;
    restrict_to(graph.constant(Tensor::of(chosen)) > 0);
  }
  // Padding is zero, which has no logarithm.
  if (lengths.defined())
    restrict_to(reshape(graph.iota(lengths.dtype(), value.shape(0)), {value.shape(0), 1, 1}) < expand_dims(lengths, 1));
  if (!applies.defined()) return network_units(field, transform.apply(value));
  return network_units(field, select(applies, transform.apply(select(applies, value, 1)), value));
}

Expr seasonal_change(const Signature& signature, const NeuralVariable& input) {
  const ForecastDetails forecast = ForecastDetails::read(signature);
  if (forecast.horizon.value_or(0) == 0 || signature.carry_state || forecast.targets.empty())
    fail(R"(it needs the windows of a forecast: a table with a "horizon", and without "carry_state")");
  const std::vector<std::string>& columns = signature.inputs.at(0).columns;
  std::vector<Expr> channels;
  for (const std::string& name : forecast.targets) {
    const std::int64_t channel = std::ranges::find(columns, name) - columns.begin();
    if (channel == std::ssize(columns)) fail("it measures a target's past, so ", in_quotes(name), " must be an input");
    channels.push_back(slice(input.test(), -1, channel, channel + 1));
  }
  const Expr past = concat(channels);
  const Expr by_step = mean_change(past, input.lengths(), 1);
  const Expr by_season = mean_change(past, input.lengths(), SeasonDetails::read(signature).rows);
  // A window that repeats itself almost exactly must not outweigh all others.
  constexpr double least_share = 0.05;
  const Expr change = select(by_season > 0, maximum(by_season, least_share * by_step), by_step);
  const Expr unit = select(change > 1e-30, change, 1);
  return reshape(broadcast_to(expand_dims(unit, 1), {unit.shape(0), *forecast.horizon, unit.shape(1)}),
                 {unit.shape(0), *forecast.horizon * std::ssize(channels)});
}

void compare_numbers(Head& head, const Loss& loss, const Field& field, const Expr& raw_target,
                     const HeadOptions& options) {
  const bool counts = dynamic_cast<const NegativeBinomial*>(&loss) != nullptr;
  const auto* likelihood = dynamic_cast<const Likelihood*>(&loss);
  const NeuralVariable output =
      likelihood != nullptr ? parameters_of(*likelihood, head.output, field, options) : head.output;
  const Expr raw = with_column_axis(field, raw_target);
  const Expr target = counts ? cast(raw, float32) : network_units(field, options.transform.apply(raw));
  head.prediction = loss.predict(output.test(), /*labels=*/false);
  if (options.unit.defined()) {
    const Expr units = concat(std::vector(output.dim() / field.width(), options.unit));
    head.loss = loss(output / units, target / options.unit);
  } else {
    head.loss = loss(output, target);
  }
  if (options.calibration.defined()) head.prediction = stretched(head.prediction, options.levels, options.calibration);
  if (raw_target.dtype() == float64) head.prediction = cast(head.prediction, float64);
  if (!counts) head.prediction = options.transform.invert(loss.unscaled(head.prediction, field));
  head.point_prediction = loss.point_prediction(head.prediction);
  if (field.shape.empty()) head.point_prediction = squeeze(head.point_prediction, -1);
}

}  // namespace gyre
