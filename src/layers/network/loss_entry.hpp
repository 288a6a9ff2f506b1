#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gyre/core/signature.hpp"
#include "gyre/layers/loss.hpp"
#include "gyre/layers/registry.hpp"

namespace gyre {

/// One element of "loss".
struct LossEntry {
  LossEntry(const Options& of, const std::string& type, const Registry& registry);

  /// The "quantiles" of a loss that has them.
  std::vector<double> levels() const;

  Options options;
  std::unique_ptr<Loss> loss;
  std::optional<std::string> output;
  std::optional<std::string> target;
  double weight;
  /// The power of a window's seasonal change by which its errors are divided.
  double scale_free = 0;
  bool calibrates = false;
  /// For each quantile, if the config fixes them. Else calibration fits them.
  std::vector<double> factors;
};

/// The registry's losses, each with the options of an entry.
TypeFamily loss_family(const Registry& registry);

/// The option of a filled-in loss that says "balanced", or null.
const char* balanced_option(const Json& loss);
/// Gives such a loss its weights, from the signature's counts: each class's is inverse to its count.
void balance_classes(LossEntry& entry, const Field& target, const Signature& signature);

/// The losses that take logits would train badly, and say nothing, on probabilities.
void refuse_probabilities(const LossEntry& entry, const Options& layer);

/// For an entry that judges `layer`.
const Field& target_of(const LossEntry& entry, const std::string& layer, const Signature& signature);

/// Throws unless the loss suits the target.
void check_target(const LossEntry& entry, const Field& target, const Signature& signature);

}  // namespace gyre
