#include "train/evaluation/class_breakdown.hpp"

#include <cmath>

namespace gyre {

void add_class_breakdown(const SavedModel& model, const std::vector<Tally>& tallies, Json& result) {
  for (std::size_t i = 0; i < tallies.size(); ++i) {
    const std::optional<ClassTally>& classes = tallies[i].classes();
    const std::vector<std::string>& labels = model.signature.find(model.outputs[i].target)->labels;
    if (!classes || std::ssize(labels) > ClassTally::max_classes) continue;
    Json each = Json::array();
    for (std::size_t label = 0; label < labels.size(); ++label) {
      const ClassScores scores = tallies[i].of_class(label);
      Json entry{{"label", labels[label]},
                 {"count", std::llround(scores.count)},
                 {"precision", scores.precision},
                 {"recall", scores.recall},
                 {"f1", scores.f1}};
      if (!classes->rankings.empty()) {
        entry["roc_auc"] = classes->rankings[label].roc_auc();
        entry["pr_auc"] = classes->rankings[label].pr_auc();
      }
      each.push_back(std::move(entry));
    }
    std::vector<Sizes> matrix(labels.size(), Sizes(labels.size()));
    for (const auto& [target, predictions] : classes->confusion) {
      for (const auto& [predicted, count] : predictions) {
        if (predicted >= 0) matrix.at(target).at(predicted) = count;
      }
    }
    const auto key = [&](const char* name) { return score_name(model, model.outputs[i], name); };
    if (labels.size() == 2) result[key("positive_class")] = labels[tallies[i].decision().positive];
    result[key("classes")] = std::move(each);
    result[key("confusion")] = matrix;
  }
}

}  // namespace gyre
