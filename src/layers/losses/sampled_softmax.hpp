#pragma once

// The sampled softmax (Jean et al., 2015): in training, each target is told apart from a few classes that are drawn for
// the whole batch, so the output layer multiplies by those rows of its weight alone.
#include <cstdint>
#include <span>
#include <string>

#include "gyre/core/graph.hpp"

namespace gyre {

/// For each of `labels`, an estimate of its cross-entropy. `logits` must be a dense layer's, and are not computed.
/// `target` names the data that the labels come from.
Expr sampled_cross_entropy(const Expr& logits, const Expr& labels, std::int64_t samples, const std::string& target);

/// Whether a loss in the graph draws classes for this target.
bool samples_classes_of(const Graph& graph, const std::string& target);
/// Has those losses draw common classes more often. Until then, all are equally likely.
void fit_class_sampling(const Graph& graph, const std::string& target, std::span<const double> counts);

}  // namespace gyre
