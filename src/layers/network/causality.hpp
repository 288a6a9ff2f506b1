#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/neural/penalty_term.hpp"
#include "gyre/core/neural_variable.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {

/// The name of the first layer that keeps the test side of `outputs` from running in chunks, which may be empty.
std::optional<std::string> layer_that_relates_steps(const Signature& signature,
                                                    const std::vector<NeuralVariable>& outputs);

/// The training side of `outputs`, with its loops over the steps going on from batch to batch. The `penalties` are
/// changed to come from those loops.
std::vector<NeuralVariable> with_training_state(const Signature& signature, std::vector<NeuralVariable> outputs,
                                                std::vector<PenaltyTerm>& penalties);

/// For data that carries state, and a layer that cannot.
inline constexpr const char* stream_data_needs_causality =
    "this data runs on from batch to batch, so the model must be causal, and this layer needs later steps or a whole "
    "sequence at once";
/// For such a layer that says that it is causal.
inline constexpr const char* earlier_steps_remedy =
    "; to use earlier steps, hold them in the carry of a forward scan, or in `carried` state";

}  // namespace gyre
