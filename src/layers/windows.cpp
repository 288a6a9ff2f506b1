#include "layers/windows.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/neural/layer_values.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/details.hpp"
#include "layers/common.hpp"

namespace gyre {
namespace {

/// Near the end of float32's range, below which gradients would overflow.
constexpr double least_variance = 1e-30;

/// `count` steps of each row, from its own step `first` on. Zeros stand for those that it does not have.
NeuralVariable steps_from(const NeuralVariable& x, const Expr& first, const Dim& count) {
  Graph& graph = x.graph();
  const Dim steps = x.train().shape(0);
  const Dim rows = x.train().shape(1);
  const Expr step = expand_dims(graph.iota(int64, count), 1) + cast(first, int64);
  const Expr is_real = step >= 0 && step < cast(x.lengths(), int64);
  // One more step, of zeros, is read in the place of the others.
  const Expr source = select(is_real, step, graph.value_of(steps)) * graph.value_of(rows) + graph.iota(int64, rows);
  return gather(reshape(pad(x.with_lengths({}), 0, 0, 1), {(steps + 1) * rows, x.dim()}), source);
}

}  // namespace

Segments::Segments(const Options& options)
    : ShapingLayer(options),
      steps_(options.required<std::int64_t>("steps", "The steps that become one.", between(1, max_units))),
      aligns_end_(options.get("align", "start", "Where a segment is whole, if the steps do not divide evenly.",
                              one_of({"start", "end"})) == "end") {}

NeuralVariable Segments::compute(const NeuralVariable& x) {
  require_sequence(x, "segments");
  const Dim steps = x.train().shape(0);
  const Dim rows = x.train().shape(1);
  const Dim count = (steps + (steps_ - 1)) / steps_;
  NeuralVariable whole;
  if (aligns_end_ && x.lengths().defined()) {
    whole = steps_from(x, x.lengths() - (x.lengths() + (steps_ - 1)) / steps_ * steps_, count * steps_);
  } else if (aligns_end_) {
    whole = slice(pad(x, 0, steps_ - 1, 0), 0, steps + (steps_ - 1) - count * steps_, steps + (steps_ - 1));
  } else {
    whole = slice(pad(x.with_lengths({}), 0, 0, steps_ - 1), 0, 0, count * steps_);
  }
  const NeuralVariable grouped = transpose(reshape(whole, {count, steps_, rows, x.dim()}), {0, 2, 1, 3});
  return reshape(grouped, {count, rows, steps_ * x.dim()})
      .with_lengths(x.lengths().defined() ? (x.lengths() + (steps_ - 1)) / steps_ : Expr());
}

LastSteps::LastSteps(const Options& options)
    : ShapingLayer(options),
      steps_(options.required<std::int64_t>("steps", "The steps that are kept.", between(1, max_units))) {}

NeuralVariable LastSteps::compute(const NeuralVariable& x) {
  require_sequence(x, "last_steps");
  const Dim steps = x.train().shape(0);
  const NeuralVariable last = x.lengths().defined() ? steps_from(x, x.lengths() - steps_, steps_)
                                                    : slice(pad(x, 0, steps_, 0), 0, steps, steps + steps_);
  return reshape(transpose(last, {1, 0, 2}), {x.train().shape(1), steps_ * x.dim()});
}

WindowNorm::WindowNorm(const Options& options, const Registry& registry)
    : LayerGroup(options, registry),
      center_(options.get("center", "last", "What is subtracted from each column.", one_of({"last", "mean"}))),
      scales_(options.get("scale", false, "Whether each column is also divided by its deviation in the window.")),
      channels_(options.get("channels", Sizes(),
                            "The input's channels that the output predicts, from 0; by default, all. Only these are "
                            "normalised.",
                            at_least(0))) {}

NeuralVariable WindowNorm::combine(const std::vector<NeuralVariable>& inputs) {
  require_sequence(inputs.at(0), "window_norm");
  const NeuralVariable x = clear_padding(inputs[0]);
  std::vector<std::int32_t> is_chosen(static_cast<std::size_t>(x.dim()), channels_.empty() ? 1 : 0);
  for (const std::int64_t channel : channels_) {
    if (channel >= x.dim()) fail("window_norm: the input has channels 0 to ", x.dim() - 1, ", not ", channel);
    is_chosen[channel] = 1;
  }
  const Expr chosen = x.graph().constant(Tensor::of(is_chosen)) > 0;
  const auto pooled = [](const NeuralVariable& sequence, const std::string& mode) {
    return Pool(Options{{"mode", mode}})(sequence);
  };
  const NeuralVariable all = x.with_lengths({});
  const NeuralVariable center = select(chosen, pooled(x, center_), 0);
  std::vector<NeuralVariable> normalised = inputs;
  normalised[0] = all - center;
  NeuralVariable spread;
  if (scales_) {
    // Measured from one of its values, a constant window is exactly zero. So the deviation needs no floor, which would
    // be too high for some series.
    const NeuralVariable from_last = all - pooled(x, "last");
    const NeuralVariable from_mean = from_last - pooled(from_last.with_lengths(x.lengths()), "mean");
    const NeuralVariable variance = pooled(square(from_mean).with_lengths(x.lengths()), "mean");
    const NeuralVariable varies = variance > least_variance;
    const NeuralVariable divisor = sqrt(select(varies, variance, 1));
    spread = select(chosen, select(varies, divisor, 0), 1);
    normalised[0] = select(chosen, (center_ == "mean" ? from_mean : from_last) / divisor, all);
  }
  normalised[0] = normalised[0].with_lengths(x.lengths());
  const NeuralVariable output = LayerGroup::combine(normalised);

  const std::int64_t columns = channels_.empty() ? x.dim() : std::ssize(channels_);
  if (output.dim() % columns != 0) {
    fail("window_norm: an output of width ", output.dim(), " cannot be rows of ", columns,
         " columns; name the predicted ones in \"channels\"");
  }
  std::vector<std::int32_t> sources(static_cast<std::size_t>(output.dim()));
  for (std::int64_t i = 0; i < output.dim(); ++i)
    sources[i] = static_cast<std::int32_t>(channels_.empty() ? i % columns : channels_[i % columns]);
  const Expr source = x.graph().constant(Tensor::of(sources));
  const NeuralVariable values = clear_padding(output).with_lengths({});
  const NeuralVariable level = gather(center, source, 1);
  parts_ = {values, level, scales_ ? gather(select(spread > 0, spread, 1), source, 1) : ones_like(level)};
  return ((scales_ ? values * gather(spread, source, 1) : values) + level).with_lengths(output.lengths());
}

NeuralVariable EachColumn::combine(const std::vector<NeuralVariable>& inputs) {
  if (inputs.size() != 1) fail("each_column takes one input, not ", inputs.size());
  const NeuralVariable& x = inputs[0];
  require_sequence(x, "each_column");
  const Dim rows = x.train().shape(1);
  const std::int64_t columns = x.dim();
  if (output_size_ % columns != 0) {
    fail("each_column: ", columns, " columns cannot share an output of width ", output_size_,
         "; make the data's inputs the same as its targets");
  }
  if (output_size_ > 0) LayerGroup::set_output_size(output_size_ / columns);

  Expr lengths = x.lengths();
  if (lengths.defined()) lengths = reshape(broadcast_to(expand_dims(lengths, 1), {rows, columns}), {rows * columns});
  const NeuralVariable apart = reshape(x.with_lengths({}), {x.train().shape(0), rows * columns, 1});
  std::vector<LayerValues::Named>& named = LayerValues::of(x.graph()).named;
  const std::size_t earlier = named.size();
  const NeuralVariable output = LayerGroup::combine({apart.with_lengths(lengths)});
  for (LayerValues::Named& value : std::span(named).subspan(earlier)) value.rows_per_example *= columns;
  if (output.rank() != 2) {
    fail("each_column: its layers must give one row for each sequence, not ", output.train(),
         R"(; set "output": "last" on the recurrent layer, or add a pool layer)");
  }
  return reshape(transpose(reshape(output, {rows, columns, output.dim()})), {rows, output.dim() * columns});
}

void check_forecast_columns(const Options& layer, const Signature& signature) {
  const std::string type = qualified_type(layer);
  if (type != "window_norm" && type != "each_column") return;
  const Json targets = ForecastDetails::read(signature).targets;
  if (targets.items().empty()) return;
  const Json filled = layer.filled();
  const Json columns = signature.inputs.at(0).columns;
  if (type == "each_column" && columns != targets) {
    layer.fail({}, message("each_column predicts each input from itself, but the inputs are ", columns.dump(),
                           " and the targets ", targets.dump(), "; make them the same"));
  }
  const Json* channels = filled.find("channels");
  if (channels == nullptr || (channels->items().empty() && columns == targets)) return;
  Json positions = Json::array();
  for (const Json& target : targets.items()) {
    const auto found = std::ranges::find(columns.items(), target);
    if (found == columns.items().end())
      layer.fail({}, message("window_norm adds back a target's level, so ", target.dump(), " must be an input too"));
    positions.push_back(found - columns.items().begin());
  }
  if (*channels != positions)
    layer.fail("channels", "must be the targets' places among the inputs: " + positions.dump());
}

}  // namespace gyre
