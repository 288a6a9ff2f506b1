#include "layers/zoo/common.hpp"

#include <cmath>

#include "core/messages/message.hpp"
#include "layers/network/layer_options.hpp"

namespace gyre {
namespace {

std::optional<std::int64_t> read_head_count(const Options& options) {
  return options.optional<std::int64_t>("heads", "By default, the fewest equal ones of at most 64 units.",
                                        between(1, zoo::max_heads));
}

std::optional<std::int64_t> read_head_size(const Options& options, const char* name, const char* what) {
  return options.optional<std::int64_t>(name, message("The width of each head's ", what, "; by default, size / heads."),
                                        between(1, zoo::max_head_size));
}

}  // namespace

detail::ZooCell::ZooCell(const Options& options) : RecurrentLayer(options) { set_usual_initializer({}); }

void detail::ZooCell::declare(const std::vector<DeclaredState>& states) {
  on_behalf_of(options(), [&] { declare_states(states); });
}

NeuralVariable detail::ZooCell::project(const std::string& name, const NeuralVariable& x, std::int64_t outputs,
                                        bool has_bias) {
  const Initializer usual = init::fan_in(x.dim());
  const NeuralVariable y = linear(x, Layer::weight(name + ".weight", {outputs, x.dim()}, usual));
  return has_bias ? y + Layer::bias(name + ".bias", {outputs}, usual) : y;
}

void detail::ZooCell::declare_convolution(std::int64_t channels) {
  kernel_ = options().get("kernel", 4, "The steps that the short convolution sees.", between(1, 16));
  std::vector<DeclaredState> history;
  for (std::int64_t age = kernel_ - 1; age > 0; --age) history.push_back({message("convolution_", age), {channels}});
  on_behalf_of(options(), [&] { declare_history(history); });
}

zoo::State detail::ZooCell::window_of(const State& state, const NeuralVariable& x) const {
  State window(state.end() - (kernel_ - 1), state.end());
  window.push_back(x);
  return window;
}

NeuralVariable detail::ZooCell::convolve(const std::string& name, const State& window, bool has_bias) {
  const std::int64_t channels = window[0].dim();
  const NeuralVariable y =
      depthwise(window, Layer::weight(name + ".weight", {channels, 1, kernel_}, init::fan_in(kernel_)));
  return has_bias ? y + Layer::bias(name + ".bias", {channels}, init::constant(0)) : y;
}

zoo::State detail::ZooCell::with_history(State values, const State& window) {
  values.insert(values.end(), window.begin() + 1, window.end());
  return values;
}

detail::HeadSizes::HeadSizes(const Options& options, std::int64_t size) {
  const std::optional<std::int64_t> heads = read_head_count(options);
  const std::optional<std::int64_t> keys = read_head_size(options, "key_size", "keys and queries");
  const std::optional<std::int64_t> values = read_head_size(options, "value_size", "values");
  count = heads && keys && values ? *heads : zoo::read_heads(options, size);
  key = keys.value_or(size / count);
  value = values.value_or(size / count);
}

namespace zoo {

std::int64_t read_heads(const Options& options, std::int64_t width) {
  if (const std::optional<std::int64_t> heads = read_head_count(options)) {
    if (width % *heads != 0) options.fail("heads", message("it must divide the ", width, " units"));
    return *heads;
  }
  std::int64_t head_size = 64;
  while (width % head_size != 0) --head_size;
  return width / head_size;
}

std::int64_t read_channels(const Options& options, std::int64_t size) {
  return size * options.get("expand", 2, "The channels within, as a multiple of the size.", between(1, 16));
}

std::int64_t read_state_size(const Options& options, std::int64_t fallback) {
  return options.get("state_size", fallback, "The states of each channel.", between(1, max_head_size));
}

bool read_projection_bias(const Options& options) {
  return options.get("bias", false, "Whether the projections in and out have biases.");
}

double read_epsilon(const Options& options, double fallback) {
  return options.get("epsilon", fallback, "Added to the norm's mean square before its root is taken.", above(0));
}

NeuralVariable silu(const NeuralVariable& x) { return activate("silu", x); }

State parts_of(const NeuralVariable& x, const Sizes& widths) {
  State parts;
  std::int64_t begin = 0;
  for (const std::int64_t width : widths) {
    parts.push_back(slice(x, -1, begin, begin + width));
    begin += width;
  }
  return parts;
}

NeuralVariable with_unit_rms(const NeuralVariable& x, double epsilon) {
  return x * rsqrt(mean(square(x), {-1}, true) + epsilon);
}

NeuralVariable standardised(const NeuralVariable& x, double epsilon) {
  return with_unit_rms(x - mean(x, {-1}, true), epsilon);
}

Initializer ramp(double first, double last) {
  return [=](const Sizes& shape, std::uint64_t /*seed*/) {
    Tensor result = Tensor::zeros(float64, shape);
    const double step = (last - first) / static_cast<double>(std::max<std::int64_t>(shape.back() - 1, 1));
    std::int64_t position = 0;
    for (double& value : result.mutable_values<double>())
      value = first + step * static_cast<double>(position++ % shape.back());
    return result;
  };
}

Initializer mapped(const Initializer& initializer, const std::function<double(double)>& f) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    Tensor result = initializer(shape, seed);
    for (double& value : result.mutable_values<double>()) value = f(value);
    return result;
  };
}

Initializer log_of_counting(std::int64_t count) {
  return mapped(ramp(1, static_cast<double>(count)), [](double number) { return std::log(number); });
}

Initializer time_step_bias() {
  return mapped(init::uniform(std::log(0.001), std::log(0.1)),
                [](double log_step) { return std::log(std::expm1(std::exp(log_step))); });
}

}  // namespace zoo
}  // namespace gyre
