#include "train/evaluation/baseline.hpp"

#include "data/placed_split.hpp"
#include "train/evaluation/metrics.hpp"

namespace gyre {

Scores baseline_scores(const Split& split, const Signature& signature, const Scores& scores) {
  const auto* placed = dynamic_cast<const PlacedSplit*>(&split);
  if (placed == nullptr) return {};
  const Field& field = signature.targets.at(0);
  Tally tally(field);
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    const std::optional<Tensor> repeated = placed->baseline(index);
    if (!repeated) return {};
    tally.add(*repeated, split.batch(0, index).at(field.name));
  }
  const Evidence evidence = field.is_label() ? Evidence::predicted_labels : Evidence::predicted_numbers;
  Scores result;
  for (const Metric& metric : all_metrics()) {
    const std::string name(metric.name);
    if (metric.evidence == evidence && scores.contains(name)) result[name] = (tally.*metric.compute)();
  }
  return result;
}

}  // namespace gyre
