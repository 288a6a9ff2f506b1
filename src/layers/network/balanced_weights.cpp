#include <algorithm>
#include <numeric>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/decision_details.hpp"
#include "gyre/layers/losses.hpp"
#include "layers/network/loss_entry.hpp"

namespace gyre {

const char* balanced_option(const Json& loss) {
  const std::string type = qualified_type(loss);
  if (type != "cross_entropy" && type != "binary_cross_entropy") return nullptr;
  const char* option = type == "cross_entropy" ? "class_weights" : "positive_weight";
  const Json* value = loss.find(option);
  return value != nullptr && value->is_string() ? option : nullptr;
}

void balance_classes(LossEntry& entry, const Field& target, const Signature& signature) {
  Json loss = entry.options.filled();
  const char* option = balanced_option(loss);
  if (option == nullptr) return;
  const std::vector<double> counts = ClassCountDetails::read(signature).targets[target.name];
  const auto classes = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0.0));
  if (classes < 2)
    entry.options.fail(option, message("the training split has only one class of ", in_quotes(target.name)));
  if (entry.options.type() == "binary_cross_entropy") {
    loss[option] = counts[1] > 0 && counts[0] > 0 ? counts[0] / counts[1] : 1;
    entry.loss = std::make_unique<BinaryCrossEntropy>(Options(loss));
    return;
  }
  const double each = std::accumulate(counts.begin(), counts.end(), 0.0) / classes;
  loss[option] = Json::array();
  for (const double count : counts) loss[option].push_back(count > 0 ? each / count : 1);
  entry.loss = std::make_unique<CrossEntropy>(Options(loss));
}

}  // namespace gyre
