#include "train/evaluation/score_warnings.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/batch_parts.hpp"
#include "train/evaluation/class_tally.hpp"
#include "train/report/html.hpp"
#include "train/report/wording.hpp"

namespace gyre {
namespace {

using Texts = std::vector<std::string>;

/// What one split has of one target, by class or by column.
struct TargetCounts {
  /// A warning needs no more once every class is found, or every column varies. Of the classes of a large training
  /// split, it needs only the common ones.
  enum class Extent : std::uint8_t { all, for_warning, of_training };

  TargetCounts(const Field& target, const Split& split, const Signature& signature, Extent extent = Extent::for_warning)
      : counts(target.width()),
        low(counts.size(), std::numeric_limits<double>::infinity()),
        high(counts.size(), -std::numeric_limits<double>::infinity()) {
    constexpr std::int64_t sampled_batches = 1000;
    const bool samples = extent == Extent::of_training && is_large(split, signature);
    std::int64_t seen = 0;
    for_parts_while(split, signature, [&](const Batch& batch) {
      add(batch.at(target.name).to_vector<double>(), target.is_label());
      if (samples && (!target.is_label() || (++seen >= sampled_batches && present() > 1))) return false;
      return extent == Extent::all ||
             !(target.is_label() ? present() == std::ssize(counts) : std::ranges::equal(low, high, std::less()));
    });
  }

  void add(const std::vector<double>& values, bool are_labels) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double value = values[i];
      if (std::isnan(value) || (are_labels && (value < 0 || value >= static_cast<double>(counts.size())))) continue;
      const std::size_t position = are_labels ? static_cast<std::size_t>(value) : i % counts.size();
      ++counts[position];
      low[position] = std::min(low[position], value);
      high[position] = std::max(high[position], value);
    }
  }

  std::int64_t present() const { return std::ssize(counts) - std::ranges::count(counts, 0); }
  bool is_constant(std::size_t column) const { return low[column] == high[column]; }
  bool varies() const { return !std::ranges::equal(low, high, std::greater_equal()); }
  bool is_zero() const { return !varies() && std::ranges::count(low, 0.0) == present(); }

  std::vector<std::int64_t> counts;
  std::vector<double> low;
  std::vector<double> high;
};

/// The targets that are compared element by element, each once.
std::vector<const Field*> scored_targets(const SavedModel& model) {
  std::vector<const Field*> targets;
  for (const SavedModel::Output& output : model.outputs) {
    const Field* target = model.signature.find(output.target);
    if (target == nullptr || (target->is_label() && !predicts_classes(model, output))) continue;
    if (std::ranges::count(targets, target) == 0) targets.push_back(target);
  }
  return targets;
}

std::string listed(const Texts& names) {
  constexpr std::size_t most = 5;
  std::string list;
  for (std::size_t i = 0; i < std::min(most, names.size()); ++i) list += (i > 0 ? ", " : "") + names[i];
  return names.size() > most ? message(list, " and ", names.size() - most, " more") : list;
}

/// Empty if all is well. `training` may be null.
std::string class_warning(const Field& target, const TargetCounts& own, const TargetCounts* training,
                          const std::string& title) {
  Texts absent;
  for (std::size_t i = 0; i < own.counts.size(); ++i) {
    if (own.counts[i] == 0 && (training != nullptr ? training->counts[i] > 0 : own.present() == 1))
      absent.push_back(in_quotes(target.labels[i]));
  }
  const std::string of = target.name == "target" ? "" : " of " + in_quotes(target.name);
  std::string text;
  if (!absent.empty())
    text = message(absent.size() == 1 ? "the class " : "the classes ", listed(absent), of,
                   absent.size() == 1 ? " is" : " are", " absent from ", title);
  if (own.present() > 1) return text.empty() ? "" : text + ", so its scores do not show whether the model finds them";
  const std::string only = in_quotes(target.labels[std::ranges::max_element(own.counts) - own.counts.begin()]);
  return message(text.empty() ? title : text + ", which", " has only the class ", only, text.empty() ? of : "",
                 ", so a model that always gives that scores 1; use data with every class");
}

std::string number_warning(const Field& target, const TargetCounts& own, const std::string& title) {
  Texts constant;
  for (std::size_t i = 0; i < own.counts.size(); ++i) {
    if (own.is_constant(i)) constant.push_back(column_title(target, i));
  }
  if (constant.empty()) return {};
  return message(listed(constant), constant.size() == 1 ? " is " : " are ", own.is_zero() ? "zero" : "constant",
                 " throughout ", title,
                 own.varies() ? ", and so left out of r2" : ", so its errors say little and r2 has no value");
}

void add_warning(Texts& warnings, const Field& target, const TargetCounts& own, const TargetCounts* training,
                 const std::string& title) {
  if (own.present() == 0) {
    warnings.push_back(
        message(title, " has no value of ", in_quotes(target.name), ", so that adds nothing to its loss"));
    return;
  }
  const std::string text =
      target.is_label() ? class_warning(target, own, training, title) : number_warning(target, own, title);
  if (!text.empty()) warnings.push_back(text);
}

Texts quantile_warnings(const SavedModel& model) {
  const Json* losses = model.config.find("loss");
  Texts warnings;
  for (std::size_t i = 0; losses != nullptr && i < model.outputs.size(); ++i) {
    const Json& loss = losses->is_array() ? losses->items().at(i) : *losses;
    if (loss.find("quantiles") == nullptr ||
        (qualified_type(loss) != "quantile" && qualified_type(loss) != "student_t"))
      continue;
    const auto quantiles = loss.at("quantiles").as<std::vector<double>>();
    const auto nearest =
        std::ranges::min_element(quantiles, {}, [](double quantile) { return std::abs(quantile - 0.5); });
    if (nearest == quantiles.end() || *nearest == 0.5) continue;
    warnings.push_back(message("the quantiles lack the median, so mae, mse and r2 score the quantile ", *nearest,
                               ", which is meant to miss on one side; judge by the loss, or add 0.5 to \"quantiles\""));
  }
  return warnings;
}

void require_value(const SavedModel& model, const Field& target, const TargetCounts& valid,
                   const std::string& best_metric) {
  const std::size_t dot = best_metric.rfind('.');
  const std::string metric = best_metric.substr(dot + 1);
  const auto is_judged = [&](const SavedModel::Output& output) {
    return output.target == target.name && (dot == std::string::npos || output.name == best_metric.substr(0, dot));
  };
  if (metric == "loss" || std::ranges::none_of(model.outputs, is_judged)) return;
  if (valid.present() == 0 || (metric == "r2" && !valid.varies()) || (metric == "error_to_signal" && valid.is_zero())) {
    fail<InputError>("train.best_metric: ", best_metric, " has no value, since ", in_quotes(target.name), " is ",
                     valid.present() == 0 ? "missing" : "constant",
                     R"( throughout the validation split; choose "loss", or other data)");
  }
}

}  // namespace

bool predicts_classes(const SavedModel& model, const SavedModel::Output& output) {
  const Field* target = model.signature.find(output.target);
  return target != nullptr && target->is_label() && output.decoding.empty() && model.signature.text_unit.empty();
}

bool ranks_classes(const SavedModel& model, const SavedModel::Output& output) {
  if (!predicts_classes(model, output)) return false;
  const std::int64_t classes = model.signature.find(output.target)->width();
  return classes <= ClassTally::max_classes && output.value.shape(-1) == classes && output.value.dtype() == float32;
}

Texts score_warnings(const SavedModel& model, const Dataset& data, const std::string& best_metric) {
  Texts warnings = quantile_warnings(model);
  for (const Field* target : scored_targets(model)) {
    const TargetCounts training(*target, *data.train, data.signature, TargetCounts::Extent::of_training);
    if (target->is_label() && training.present() == 1)
      add_warning(warnings, *target, training, &training, "the training split");
    if (data.valid) {
      const TargetCounts valid(*target, *data.valid, data.signature);
      require_value(model, *target, valid, best_metric);
      add_warning(warnings, *target, valid, &training, "the validation split");
    }
    if (data.test)
      add_warning(warnings, *target, TargetCounts(*target, *data.test, data.signature), &training, "the test split");
  }
  return warnings;
}

Texts score_warnings(const SavedModel& model, const Split& split, const std::string& title) {
  Texts warnings = quantile_warnings(model);
  for (const Field* target : scored_targets(model))
    add_warning(warnings, *target, TargetCounts(*target, split, model.signature), nullptr, title);
  return warnings;
}

std::string describe_classes(const SavedModel& model, const Dataset& data) {
  constexpr std::size_t max_rows = 50;
  std::string text;
  for (const Field* target : scored_targets(model)) {
    if (!target->is_label()) continue;
    Table table{{target->name == "target" ? "class" : target->name}, {}};
    for (std::size_t i = 0; i < std::min(max_rows, target->labels.size()); ++i)
      table.rows.push_back({target->labels[i]});
    for (const auto& [name, split] :
         {std::pair{"train", data.train}, std::pair{"valid", data.valid}, std::pair{"test", data.test}}) {
      if (!split) continue;
      table.header.emplace_back(name);
      const TargetCounts own(*target, *split, data.signature, TargetCounts::Extent::all);
      for (std::size_t i = 0; i < table.rows.size(); ++i) table.rows[i].push_back(grouped(own.counts[i]));
    }
    text += table.text();
    if (target->labels.size() > max_rows) text += message("and ", target->labels.size() - max_rows, " more classes\n");
    text += '\n';
  }
  return text;
}

}  // namespace gyre
