#include "train/jobs/class_counts.hpp"

#include <algorithm>
#include <cmath>

#include "core/signature/decision_details.hpp"
#include "layers/network/loss_entry.hpp"

namespace gyre {

void add_class_counts(Dataset& data, const Json& config) {
  const Json& losses = config.at("loss");
  const auto is_balanced = [](const Json& loss) { return balanced_option(loss) != nullptr; };
  if (!data.train || !(losses.is_array() ? std::ranges::any_of(losses.items(), is_balanced) : is_balanced(losses)))
    return;
  ClassCountDetails details;
  for (std::int64_t index = 0; index < data.train->batches(); ++index) {
    const Batch batch = data.train->batch(0, index);
    for (const Field& target : data.signature.targets) {
      std::vector<double>& counts = details.targets[target.name];
      counts.resize(target.is_label() ? target.labels.size() : 2);
      for (const double value : batch.at(target.name).to_vector<double>()) {
        if (std::isnan(value) || value < 0) continue;
        if (target.is_label()) {
          ++counts.at(static_cast<std::size_t>(value));
        } else if (value <= 1) {
          counts[0] += 1 - value;
          counts[1] += value;
        }
      }
    }
  }
  details.write(data.signature);
}

}  // namespace gyre
