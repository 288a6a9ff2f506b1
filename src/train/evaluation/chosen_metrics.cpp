#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "train/evaluation/evaluator.hpp"
#include "train/evaluation/thresholds.hpp"
#include "train/loop/training_loop.hpp"

namespace gyre {
namespace {

void require_validation(const TrainOptions& settings, const SavedModel& model, const Dataset& data) {
  if (data.valid) return;
  const auto refuse = [](const char* option) {
    fail<InputError>("train.", option, " needs a validation set. Give data.valid or data.split.");
  };
  if (settings.early_stopping.patience) refuse("early_stopping");
  if (std::holds_alternative<PlateauSchedule>(settings.schedule)) refuse("schedule: \"plateau\"");
  if (chooses_threshold(model)) refuse("threshold, unless it is a number,");
  if (settings.best_metric != "loss") refuse("best_metric");
}

}  // namespace

std::vector<std::string> chosen_metrics(const TrainOptions& settings, const SavedModel& model, const Dataset& data) {
  if (!data.train || data.train->batches() == 0) fail<InputError>("There is no training data");
  require_validation(settings, model, data);
  std::vector<std::string> available = metric_names(model, /*only_defaults=*/false);
  available.emplace_back("loss");
  std::vector<std::string> chosen = settings.metrics.value_or(metric_names(model, /*only_defaults=*/true));
  if (settings.best_metric.ends_with("coverage"))
    fail<InputError>(R"(train.best_metric: coverage can be too high as well as too low; choose "crps")");
  chosen.push_back(settings.best_metric);
  for (const std::string& name : chosen) {
    if (std::ranges::find(available, name) != available.end()) continue;
    fail<InputError>("train.", name == settings.best_metric ? "best_metric" : "metrics", ": ", in_quotes(name),
                     " does not suit this model and data; ", suggestion("", available));
  }
  return chosen;
}

}  // namespace gyre
