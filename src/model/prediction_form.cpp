#include "model/prediction_form.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/numbers/distributions.hpp"
#include "core/options/plugin_types.hpp"

namespace gyre {

PredictionForm::PredictionForm(const Json& config, std::size_t output) {
  const Json* loss = config.find("loss");
  if (loss != nullptr && loss->is_array()) loss = output < loss->items().size() ? &loss->items()[output] : nullptr;
  if (loss == nullptr || loss->find("type") == nullptr) return;
  const std::string type = qualified_type(*loss);
  if (type == "gaussian") {
    kind_ = Kind::normal;
    levels_ = {0.025, 0.975};
    reach_ = normal_quantile(levels_[1]);
    return;
  }
  const Json* quantiles = loss->find("quantiles");
  const auto is_level = [](const Json& level) {
    return level.is_number() && level.as_number() > 0 && level.as_number() < 1;
  };
  if (quantiles == nullptr || !quantiles->is_array() || !std::ranges::all_of(quantiles->items(), is_level)) return;
  levels_ = quantiles->as<std::vector<double>>();
  if ((type == "quantile" || type == "student_t") && !levels_.empty()) kind_ = Kind::quantiles;
  if (type == "negative_binomial") kind_ = Kind::counts;
}

std::vector<std::string> PredictionForm::endings(std::int64_t count) const {
  if (count == 1) return {""};
  const bool has_moments = count == 2 && (kind_ == Kind::normal || kind_ == Kind::counts);
  std::vector<std::string> names;
  if (has_moments) names = {"_mean", "_deviation"};
  if (has_moments ? kind_ == Kind::counts : std::ssize(levels_) == count) {
    for (const double level : levels_) names.push_back("_q" + Json(level).dump());
  }
  while (std::ssize(names) < count) names.push_back(message('_', names.size() + 1));
  return names;
}

std::optional<std::pair<double, double>> PredictionForm::interval() const {
  if (!is_distribution() || levels_.empty()) return {};
  const auto [low, high] = std::ranges::minmax(levels_);
  return low < high ? std::optional(std::pair(low, high)) : std::nullopt;
}

double PredictionForm::quantile(std::span<const double> values, double level) const {
  if (kind_ == Kind::normal) return values[0] + (level < 0.5 ? -reach_ : reach_) * values[1];
  if (kind_ == Kind::counts) return NegativeBinomialDistribution(values[0], values[1]).quantile(level);
  return values[std::ranges::find(levels_, level) - levels_.begin()];
}

double PredictionForm::crps(std::span<const double> values, double observed) const {
  if (kind_ == Kind::normal) return normal_crps(values[0], values[1], observed);
  if (kind_ == Kind::counts) return NegativeBinomialDistribution(values[0], values[1]).crps(observed);
  double sum = 0;
  for (std::size_t i = 0; i < levels_.size(); ++i)
    sum += (levels_[i] - (observed < values[i] ? 1 : 0)) * (observed - values[i]);
  return 2 * sum / static_cast<double>(levels_.size());
}

}  // namespace gyre
