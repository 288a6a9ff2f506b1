#pragma once

#include <functional>

#include "gyre/core/layer_values.hpp"
#include "gyre/layers/initializers.hpp"
#include "gyre/layers/zoo.hpp"
#include "layers/common.hpp"

// Options, functions and initializers that several layers of the zoo use.
namespace gyre::zoo {

using State = RecurrentLayer::State;

constexpr std::int64_t max_heads = 1024;
constexpr std::int64_t max_head_size = 4096;

/// The option "heads", which must divide `width`.
std::int64_t read_heads(const Options& options, std::int64_t width);
/// `size` times the option "expand".
std::int64_t read_channels(const Options& options, std::int64_t size);
std::int64_t read_state_size(const Options& options, std::int64_t fallback);
bool read_projection_bias(const Options& options);
double read_epsilon(const Options& options, double fallback);

NeuralVariable silu(const NeuralVariable& x);
/// Consecutive parts of the last axis.
State parts_of(const NeuralVariable& x, const Sizes& widths);
// Along the last axis, with no gain.
NeuralVariable with_unit_rms(const NeuralVariable& x, double epsilon);
NeuralVariable standardised(const NeuralVariable& x, double epsilon);

/// From `first` to `last` in equal steps, along the last axis.
Initializer ramp(double first, double last);
/// `f` of each value that `initializer` gives.
Initializer mapped(const Initializer& initializer, const std::function<double(double)>& f);
/// The logarithms of 1, 2, ... `count`, along the last axis.
Initializer log_of_counting(std::int64_t count);
/// Biases whose softplus is log-uniform from 0.001 to 0.1: the time steps that Mamba starts with.
Initializer time_step_bias();

}  // namespace gyre::zoo
