#pragma once

#include <string>

#include "gyre/core/neural_variable.hpp"

// What a layer gives beside its output. Call these in `step`, `compute` or the like, with `*this` as the layer. They
// work in the body of a loop too, at any depth, and the value need not be returned from it. Do not call them in a
// function that `lift` or `apply` runs, which may run twice.
namespace gyre {

/// Lets `gyre predict --show` give `value` under the name "LAYER.name", as it does any layer's output under "LAYER".
/// Where a cell is stacked or runs both ways, the name ends as its weights' names do: "rnn.gate_l1_reverse".
///
/// The value is `[batch, ...]` or `[steps, batch, ...]`, or has no batch axis if it is the same for all examples. One
/// from a loop is shown for each step. Naming a value adds nothing to what training, prediction or an export computes.
void name_value(const Layer& layer, const std::string& name, const NeuralVariable& value);

/// Adds the mean of `value` to the loss that training minimises: `add_penalty(*this, 0.01 * spikes)`. Reported losses
/// leave it out. Each call adds a term, so each layer and direction of a cell has its own.
///
/// The mean is over all elements and all steps of the loops around it, without the padding. In a loop, give a value
/// with a row for each example, `[batch, ...]`, or one that is the same at every step, such as `square(weights)`.
void add_penalty(const Layer& layer, const NeuralVariable& value);

/// The sum of the penalties that layers have added in this graph, as a scalar for the loss of your own training loop.
/// A float32 zero if there are none.
Expr total_penalty(Graph& graph);

}  // namespace gyre
