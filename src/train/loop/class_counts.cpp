#include "train/loop/class_counts.hpp"

#include <algorithm>

#include "layers/losses/sampled_softmax.hpp"

namespace gyre {

void count_sampled_classes(const Graph& graph, const Dataset& data) {
  // Rough counts will do, and a large corpus is not read for them.
  const std::int64_t batches = std::min<std::int64_t>(data.train->batches(), 1024);
  for (const Field& target : data.signature.targets) {
    if (!samples_classes_of(graph, target.name)) continue;
    std::vector<double> counts(static_cast<std::size_t>(target.width()));
    for (std::int64_t i = 0; i < batches; ++i) {
      const Batch batch = data.train->batch(0, i * data.train->batches() / batches);
      for (const std::int64_t label : batch.at(target.name).to_vector<std::int64_t>()) {
        if (label >= 0 && label < target.width()) ++counts[static_cast<std::size_t>(label)];
      }
    }
    fit_class_sampling(graph, target.name, counts);
  }
}

}  // namespace gyre
