#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

// What the built-in layers share.
namespace gyre {

constexpr std::int64_t max_units = std::int64_t{1} << 24;

std::int64_t read_size(const Options& options, std::string_view help);
bool read_has_bias(const Options& options);

struct ActivationFunction {
  const char* name;
  const char* help;
  Expr (*function)(const Expr&);
};
std::span<const ActivationFunction> activation_functions();
std::string read_activation(const Options& options, const char* fallback);
Expr activate(const std::string& name, const Expr& x);
NeuralVariable activate(const std::string& name, const NeuralVariable& x);

/// Whether `x` is `[steps, batch, ...]` and not `[batch, ...]`. A batch that is a run-time size settles that, and else
/// the rank does.
bool is_sequence(const NeuralVariable& x);
/// Throws unless `x` is `[steps, batch, width]`.
void require_sequence(const NeuralVariable& x, const char* what);
/// The lengths of those `sequences` that have any, checked to be equal at run time.
Expr common_lengths(const std::vector<NeuralVariable>& sequences, const char* what);

/// A convolution of each channel on its own: the sum of the `taps`, each times its part of `weight`
/// `[channels, 1, taps]`.
NeuralVariable depthwise(const std::vector<NeuralVariable>& taps, const Expr& weight);

/// Draws from [0, 1) in the type and shape of `x`, which depend on a row's position in the whole batch.
Expr uniform_like(const NeuralVariable& x);

}  // namespace gyre
