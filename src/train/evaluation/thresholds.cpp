#include "train/evaluation/thresholds.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/classes.hpp"
#include "train/evaluation/score_warnings.hpp"

namespace gyre {
namespace {

Json train_option(const SavedModel& model, const char* key) {
  const Json* train = model.config.find("train");
  const Json* value = train != nullptr ? train->find(key) : nullptr;
  return value != nullptr ? *value : Json();
}

/// How well a point meets the goal. The second number settles ties.
std::array<double, 2> threshold_merit(const Json& goal, const OperatingPoint& point, const OperatingPoint& all) {
  const double found = point.true_positives;
  const double rejected = all.false_positives - point.false_positives;
  const double missed = all.true_positives - found;
  const auto share = [](double part, double whole) { return whole > 0 ? part / whole : 0; };
  const double precision = share(found, found + point.false_positives);
  const double recall = share(found, all.true_positives);
  // A point that falls short gets a merit below zero, and the nearer the better.
  if (const Json* least = goal.find("recall"))
    return {recall >= least->as_number() ? precision : recall - least->as_number(), recall};
  if (const Json* least = goal.find("precision"))
    return {precision >= least->as_number() ? recall : precision - least->as_number(), precision + recall};
  const std::string& metric = goal.as_string();
  if (metric == "accuracy") return {found + rejected};
  if (metric == "balanced_accuracy") return {found * all.false_positives + rejected * all.true_positives};
  const double wrong = missed + point.false_positives;
  const double f1 = share(2 * found, 2 * found + wrong);
  return {metric == "f1" ? f1 : f1 + share(2 * rejected, 2 * rejected + wrong)};
}

/// 0.5 if that gives the point's counts, else midway between the probabilities on either side, as a float32.
double threshold_at(const OperatingPoint& point) {
  if (point.next_lower < 0.5 && 0.5 <= point.lowest) return 0.5;
  const double middle = static_cast<float>((std::max(point.next_lower, 0.0) + point.lowest) / 2);
  return middle > point.next_lower ? middle : point.lowest;
}

double best_threshold(const Json& goal, const ClassRanking& ranking) {
  const std::vector<OperatingPoint> points = ranking.curve();
  double best = 0.5;
  std::array<double, 3> best_merit{-2};
  for (const OperatingPoint& point : points) {
    // No threshold lies above a probability of 1.
    if (point.next_lower >= point.lowest) continue;
    const double threshold = threshold_at(point);
    const auto [first, second] = threshold_merit(goal, point, points.back());
    const std::array merit{first, second, -std::abs(threshold - 0.5)};
    if (merit <= best_merit) continue;
    best_merit = merit;
    best = threshold;
  }
  return best;
}

}  // namespace

void declare_threshold_options(const Options& train) {
  const std::optional<Json> positive = train.optional<Json>(
      "positive_class",
      "Of two classes, the one that precision, recall and a threshold are for; by default the second.");
  if (positive && (positive->is_array() || positive->is_object())) train.fail("positive_class", "name one class");
  const std::optional<Json> goal = train.optional<Json>(
      "threshold",
      R"(The probability from which on the positive class is predicted. Or what validation is to choose it for: "f1", )"
      R"("macro_f1", "accuracy", "balanced_accuracy", or at least {"recall": 0.9} or {"precision": 0.9}.)");
  if (!goal) return;
  const auto is_share = [](const Json& value) {
    return value.is_number() && value.as_number() > 0 && value.as_number() <= 1;
  };
  const std::vector<std::string> choices{"f1", "macro_f1", "accuracy", "balanced_accuracy"};
  const bool is_floor = goal->is_object() && goal->keys().size() == 1 && is_share(goal->items()[0]) &&
                        (goal->keys()[0] == "recall" || goal->keys()[0] == "precision");
  if (is_floor || is_share(*goal) || (goal->is_string() && std::ranges::count(choices, goal->as_string()) > 0)) return;
  train.fail("threshold",
             message(R"(expected a number above 0 and at most 1, "f1", "macro_f1", "accuracy", )",
                     R"("balanced_accuracy", {"recall": 0.9} or {"precision": 0.9}, not )", excerpt(*goal)));
}

void add_decisions(SavedModel& model) {
  const Json goal = train_option(model, "threshold");
  const Json positive = train_option(model, "positive_class");
  if (goal.is_null() && positive.is_null()) return;
  const std::vector<std::string> name{positive.is_string() ? positive.as_string() : positive.dump()};
  std::vector<std::string> known;
  DecisionDetails decisions;
  bool found = positive.is_null();
  for (const SavedModel::Output& output : model.outputs) {
    if (!ranks_classes(model, output) || model.signature.find(output.target)->width() != 2) continue;
    const std::vector<std::string>& labels = model.signature.find(output.target)->labels;
    known.insert(known.end(), labels.begin(), labels.end());
    Decision& decision = decisions.outputs[output.name];
    if (!goal.is_null()) decision.threshold = goal.is_number() ? goal.as_number() : 0.5;
    if (const int position = class_positions(name, labels)[0]; !positive.is_null() && position >= 0) {
      decision.positive = position;
      found = true;
    }
  }
  if (decisions.outputs.empty()) {
    fail<InputError>("train.", goal.is_null() ? "positive_class" : "threshold",
                     " needs a target of exactly two classes, and this model has none. The numbers 0 and 1 are classes "
                     "under the loss cross_entropy");
  }
  if (!found)
    fail<InputError>("train.positive_class: there is no class ", in_quotes(name[0]), "; ", suggestion(name[0], known));
  decisions.write(model.signature);
}

bool chooses_threshold(const SavedModel& model) {
  const Json goal = train_option(model, "threshold");
  return goal.is_string() || goal.is_object();
}

Scores validate(const Evaluator& evaluator, const SavedModel& model, const Split& split, Cluster& cluster) {
  if (!chooses_threshold(model)) return evaluator.run(split, cluster);
  std::vector<Tally> tallies;
  evaluator.run(split, cluster, {}, &tallies);
  Scores thresholds;
  for (std::size_t i = 0; i < tallies.size(); ++i) {
    const Decision& decision = tallies[i].decision();
    if (!decision.threshold) continue;
    thresholds[score_name(model, model.outputs[i], "threshold")] =
        best_threshold(train_option(model, "threshold"), tallies[i].classes()->rankings.at(decision.positive));
  }
  return evaluator.run(split, cluster, thresholds);
}

SavedModel with_thresholds(SavedModel model, const Scores& scores) {
  DecisionDetails decisions = DecisionDetails::read(model.signature);
  for (const SavedModel::Output& output : model.outputs) {
    const auto threshold = scores.find(score_name(model, output, "threshold"));
    if (threshold != scores.end()) decisions.outputs[output.name].threshold = threshold->second;
  }
  decisions.write(model.signature);
  return model;
}

std::vector<std::string> threshold_warnings(const SavedModel& model, const Scores& scores) {
  const Json goal = train_option(model, "threshold");
  const Json* least = goal.find("precision");
  std::vector<std::string> warnings;
  for (const SavedModel::Output& output : model.outputs) {
    const auto reached = scores.find(score_name(model, output, "precision"));
    if (least == nullptr || reached == scores.end() || reached->second >= least->as_number()) continue;
    warnings.push_back(message("no threshold gives a ", reached->first, " of ", least->as_number(),
                               " on the validation split; the model takes the one with the highest, ",
                               reached->second));
  }
  return warnings;
}

}  // namespace gyre
