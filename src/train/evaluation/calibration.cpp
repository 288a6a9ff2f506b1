// Split conformal calibration. A target's score is its distance from the median, as a multiple of a quantile's own
// distance; the factor that would cover a share of the targets is then that quantile of the scores. Two levels that
// bound a central interval share one factor, since a drift in the validation split would else shrink one side to
// nothing.

#include "train/evaluation/calibration.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/signature/series_details.hpp"
#include "data/batch_parts.hpp"
#include "layers/losses/quantiles.hpp"
#include "train/evaluation/forecast_tally.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

/// More would add no digit that matters.
constexpr std::int64_t most_calibration_scores = 4'000'000;

/// The scores for one level's factor.
class ConformalScores {
 public:
  ConformalScores(const std::vector<double>& levels, std::size_t own)
      : own_(own), middle_(nearest_to_median(levels)), is_upper_(levels[own] > 0.5) {
    const auto other =
        std::ranges::find_if(levels, [&](double level) { return std::abs(level + levels[own] - 1) < 1e-9; });
    if (other != levels.end()) other_ = other - levels.begin();
    share_ = other_ ? std::abs(2 * levels[own] - 1) : std::max(levels[own], 1 - levels[own]);
  }

  void add(std::span<const double> quantiles, double target) {
    if (share_ == 0) return;
    const double distance = target - quantiles[middle_];
    const std::size_t side = other_ && (distance > 0) != is_upper_ ? *other_ : own_;
    const double score = distance / (quantiles[side] - quantiles[middle_]);
    // No factor moves a quantile that lies on the median.
    if (std::isfinite(score)) scores_.push_back(static_cast<float>(score));
  }

  /// Empty if there are too few scores to tell.
  std::optional<float> factor() {
    if (share_ == 0) return 1;
    const auto rank = static_cast<std::int64_t>(std::ceil(share_ * static_cast<double>(scores_.size() + 1) - 1e-9));
    if (rank > std::ssize(scores_)) return {};
    std::ranges::nth_element(scores_, scores_.begin() + (rank - 1));
    return std::max(scores_[rank - 1], 0.0F);
  }

 private:
  std::size_t own_;
  std::size_t middle_;
  bool is_upper_;
  std::optional<std::size_t> other_;
  double share_;
  std::vector<float> scores_;
};

std::vector<ConformalScores> conformal_scores(const SavedModel& model, std::size_t position, const Split& split,
                                              const Hardware& hardware) {
  const SavedModel::Output& output = model.outputs[position];
  const Field& field = *model.signature.find(output.target);
  const PredictionForm form(model.config, position);
  const std::vector<double> levels = form.block_levels();
  const TransformDetails transform = TransformDetails::read(model.signature);
  const bool streams = model.signature.carry_state;
  const Function function = compile(expressions_of(model.inputs), std::vector{output.value},
                                    hardware.options(streams ? model.state : Updates()));
  std::vector<ConformalScores> scores;
  for (std::size_t i = 0; i < levels.size(); ++i) scores.emplace_back(levels, i);

  for (const Update& update : model.state) update.variable.reset();
  std::vector<double> quantiles(levels.size());
  std::int64_t every = 1;
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    if (index % every != 0 && !streams) continue;
    const BatchShare share = share_of_batch(split, model.signature, 0, index);
    for (const auto& [first_row, batch] : share.parts) {
      const Tensor& targets = batch.at(field.name);
      PredictedBlocks blocks(form, function.call(arguments_of(batch, model.inputs))[0], targets, field.width());
      if (index == 0) every += targets.size() * split.batches() * std::ssize(levels) / most_calibration_scores;
      if (index % every != 0) continue;
      const std::vector<double> values = targets.to_vector<double>();
      for (std::size_t i = 0; i < values.size(); ++i) {
        std::ranges::transform(blocks.at(i), quantiles.begin(), [&](double value) { return transform.apply(value); });
        for (ConformalScores& level : scores) level.add(quantiles, transform.apply(values[i]));
      }
    }
  }
  for (const Update& update : model.state) update.variable.reset();
  return scores;
}

}  // namespace

Weights calibrate_quantiles(const SavedModel& model, const Split* valid, const Hardware& hardware,
                            const Callbacks& callbacks) {
  const auto tell = [](const auto& listener, const std::string& text) {
    if (listener) listener(text);
  };
  Weights changed;
  for (std::size_t position = 0; position < model.outputs.size(); ++position) {
    const auto weight =
        std::ranges::find(model.weights, calibration_name(model.outputs[position].name), &Variable::name);
    const std::vector<double> levels = PredictionForm(model.config, position).block_levels();
    if (weight == model.weights.end() || levels.empty()) continue;
    std::vector<float> factors(levels.size(), 1);
    if (valid == nullptr) {
      if (weight->value().to_vector<float>() == factors)
        tell(callbacks.on_warning,
             "the quantiles are not calibrated, as there is no validation split; give data.split");
      continue;
    }
    weight->set(Tensor::of(factors));
    std::vector<ConformalScores> scores = conformal_scores(model, position, *valid, hardware);
    std::string account;
    for (std::size_t i = 0; i < levels.size(); ++i) {
      const std::optional<float> factor = scores[i].factor();
      if (!factor) {
        tell(callbacks.on_warning,
             message("the validation split has too few targets to calibrate the quantile ", levels[i], "; enlarge it"));
      } else if (levels[i] != 0.5) {
        factors[i] = *factor;
        account += message(account.empty() ? "" : ", ", std::round(*factor * 100) / 100, " for ", levels[i]);
      }
    }
    weight->set(changed[weight->name()] = Tensor::of(factors));
    if (!account.empty())
      tell(callbacks.on_note, "calibrated: the factors on the quantiles' distances from the median are " + account);
  }
  return changed;
}

}  // namespace gyre
