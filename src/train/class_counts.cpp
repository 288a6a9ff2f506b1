#include "train/class_counts.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "core/signature/decision_details.hpp"
#include "data/batch_parts.hpp"
#include "layers/losses/sampled_softmax.hpp"
#include "layers/network/loss_entry.hpp"

namespace gyre {
namespace {

using Counts = std::vector<double>;

/// A number from 0 to 1 is a share of each of two classes.
void add_to_counts(const Field& target, const Tensor& values, Counts& counts) {
  for (const double value : values.to_vector<double>()) {
    if (std::isnan(value) || value < 0) continue;
    if (target.is_label()) {
      if (value < static_cast<double>(counts.size())) ++counts[static_cast<std::size_t>(value)];
    } else if (value <= 1) {
      counts[0] += 1 - value;
      counts[1] += value;
    }
  }
}

/// Stops once the counts `suffice`, but not before 1,024 batches, which lie all over the split.
Counts count_classes(const Dataset& data, const Field& target, const std::function<bool(const Counts&)>& suffice) {
  constexpr std::int64_t least_batches = 1024;
  const std::int64_t batches = data.train->batches();
  // Steps of the golden ratio spread evenly, however few are taken, and without a common factor they reach every batch.
  auto stride = static_cast<std::int64_t>(static_cast<double>(batches) / std::numbers::phi);
  while (std::gcd(stride, batches) > 1) ++stride;
  Counts counts(target.is_label() ? target.labels.size() : 2);
  for (std::int64_t done = 0, index = 0; done < batches; ++done, index = (index + stride) % batches) {
    if (done >= least_batches && suffice(counts)) break;
    for (const BatchPart& part : share_of_batch(*data.train, data.signature, 0, index).parts)
      add_to_counts(target, part.batch.at(target.name), counts);
  }
  return counts;
}

}  // namespace

void add_class_counts(Dataset& data, const Json& config) {
  const Json& losses = config.at("loss");
  const auto is_balanced = [](const Json& loss) { return balanced_option(loss) != nullptr; };
  if (!data.train || !(losses.is_array() ? std::ranges::any_of(losses.items(), is_balanced) : is_balanced(losses)))
    return;
  const bool may_sample = is_large(*data.train, data.signature);
  ClassCountDetails details;
  for (const Field& target : data.signature.targets) {
    details.targets[target.name] = count_classes(
        data, target, [&](const Counts& counts) { return may_sample && std::ranges::min(counts) >= 1000; });
  }
  details.write(data.signature);
}

void count_sampled_classes(const Graph& graph, const Dataset& data) {
  for (const Field& target : data.signature.targets) {
    if (samples_classes_of(graph, target.name))
      fit_class_sampling(graph, target.name, count_classes(data, target, [](const Counts&) { return true; }));
  }
}

}  // namespace gyre
