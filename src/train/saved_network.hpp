#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/data/reader.hpp"
#include "layers/network/network.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {

/// What a model file holds of each output for evaluation, as "<kind>/<output's name>".
namespace measure {

/// The sum of the losses, times the output's weight among the outputs.
inline constexpr std::string_view loss_sum = "loss_sum";
inline constexpr std::string_view loss_divisor = "loss_divisor";
inline constexpr std::string_view count = "count";
/// Labels or numbers, in the target's shape.
inline constexpr std::string_view predicted = "predicted";
/// The sum of the targets' negative log-likelihoods, under its key in model files. Only under cross-entropy.
inline constexpr std::string_view nll = "surprise";

}  // namespace measure

/// The test side of a network, with what evaluation needs of it.
SavedModel saved_model_of(std::shared_ptr<Graph> graph, const Network& network, const Signature& signature,
                          Json config);

/// Undefined if the model does not have it.
Expr find_measure(const SavedModel& model, std::string_view kind, const SavedModel::Output& output);

/// The measure `predicted`, with -1 for a label whose probabilities are not finite. Undefined if there is none.
Expr checked_prediction(const SavedModel& model, const SavedModel::Output& output);

std::vector<Variable> variables_of(const Network& network, bool only_trainable);

std::vector<Expr> expressions_of(const std::vector<Placeholder>& inputs);
/// The batch's tensors, in the order of `inputs`.
std::vector<Tensor> arguments_of(const Batch& batch, const std::vector<Placeholder>& inputs);

}  // namespace gyre
