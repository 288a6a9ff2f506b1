#include "train/evaluation/baseline.hpp"

#include "data/table_split.hpp"
#include "train/evaluation/metrics.hpp"

namespace gyre {

Scores baseline_scores(const Split& split, const Signature& signature, const Scores& scores) {
  const auto* table = dynamic_cast<const TableSplit*>(&split);
  if (table == nullptr) return {};
  const Field& field = signature.targets.at(0);
  Tally tally(field);
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    const std::optional<Tensor> repeated = table->baseline(index);
    if (!repeated) return {};
    tally.add(*repeated, split.batch(0, index).at(field.name));
  }
  const MetricInput input = field.is_label() ? MetricInput::predicted_labels : MetricInput::predicted_numbers;
  Scores result;
  for (const Metric& metric : all_metrics()) {
    const std::string name(metric.name);
    if (metric.input == input && scores.contains(name)) result[name] = (tally.*metric.compute)();
  }
  return result;
}

}  // namespace gyre
