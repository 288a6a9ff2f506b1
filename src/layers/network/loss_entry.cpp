#include "layers/network/loss_entry.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/plugin_types.hpp"
#include "core/signature/series_details.hpp"
#include "gyre/layers/losses.hpp"
#include "io/tokens.hpp"
#include "layers/losses/likelihoods.hpp"

namespace gyre {
namespace {

template <class... Losses>
bool is_a(const Loss& loss) {
  return ((dynamic_cast<const Losses*>(&loss) != nullptr) || ...);
}

}  // namespace

LossEntry::LossEntry(const Options& of, const std::string& type, const Registry& registry)
    : options(of),
      loss(registry.make<Loss>(type, of)),
      output(of.optional<std::string>("output", "The layer that it judges; by default, the last.")),
      target(of.optional<std::string>("target",
                                      "The data's target; by default the only one, or the one named as the layer.")),
      weight(of.get("weight", 1.0, "Its factor in the sum of the losses.", at_least(0))) {
  if (is_a<MeanSquaredError, MeanAbsoluteError, Huber, Quantile>(*loss)) {
    const Json power =
        of.get("scale_free", Json(false),
               "For a forecast: true divides each error by the mean change over a season in its window, as mase "
               "does. A number from 0 to 1 divides by that power of it.");
    if (!power.is_bool() && (!power.is_number() || power.as_number() < 0 || power.as_number() > 1))
      of.fail("scale_free", "expected true, false, or a number from 0 to 1");
    scale_free = power.is_bool() ? (power.as_bool() ? 1 : 0) : power.as_number();
  }
  if (is_a<Quantile, StudentT>(*loss)) {
    const Json given =
        of.get("calibrate", Json(false),
               "When training ends, widens or narrows each quantile's distance from the median until it holds its "
               "share of the validation targets. Or a list of such factors, one for each quantile.");
    if (!given.is_bool()) {
      const auto is_factor = [](const Json& factor) { return factor.is_number() && factor.as_number() >= 0; };
      if (!given.is_array() || given.items().size() != levels().size() ||
          !std::ranges::all_of(given.items(), is_factor))
        of.fail("calibrate", R"(expected true, false, or a factor of 0 or more for each of the "quantiles")");
      factors = given.as<std::vector<double>>();
    }
    calibrates = given != Json(false);
    if (calibrates && std::ranges::count(levels(), 0.5) == 0)
      of.fail("calibrate", R"(needs 0.5 among the "quantiles")");
    if (calibrates && levels().size() == 1) of.fail("calibrate", R"(needs more "quantiles" than the median)");
  }
}

std::vector<double> LossEntry::levels() const { return options.filled().at("quantiles").as<std::vector<double>>(); }

TypeFamily loss_family(const Registry& registry) {
  TypeFamily family = registry.family<Loss>();
  for (TypeFamily::Type& type : family.types) {
    type.declare = [&registry, name = type.name](Options& options) { const LossEntry entry(options, name, registry); };
  }
  return family;
}

void refuse_probabilities(const LossEntry& entry, const Options& layer) {
  const std::string loss = qualified_type(entry.options);
  const char* applied = loss == "cross_entropy" || loss == "ctc" ? "softmax"
                        : loss == "binary_cross_entropy"         ? "sigmoid"
                                                                 : nullptr;
  const Json filled = layer.filled();
  const Json* activation = filled.find("activation");
  if (applied == nullptr ||
      (qualified_type(layer) != applied && (activation == nullptr || *activation != Json(applied))))
    return;
  layer.fail({},
             message(loss, " takes logits, and applies the ", applied, " itself, in predictions too; remove this one"));
}

const Field& target_of(const LossEntry& entry, const std::string& layer, const Signature& signature) {
  std::vector<std::string> names;
  for (const Field& field : signature.targets) {
    if (field.name == entry.target.value_or(layer) || (!entry.target && signature.targets.size() == 1)) return field;
    names.push_back(field.name);
  }
  entry.options.fail("target", entry.target ? message("the data has no target ", in_quotes(*entry.target), "; ",
                                                      suggestion(*entry.target, names))
                                            : "is required, as the data has several; " + suggestion("", names));
}

void check_target(const LossEntry& entry, const Field& target, const Signature& signature) {
  const std::string name = in_quotes(target.name);
  const bool transcripts = target.is_label() && target.labels[0] == blank_token && target.steps != "steps";
  if (transcripts != (qualified_type(entry.options) == "ctc")) {
    entry.options.fail({}, transcripts
                               ? message(name, " holds transcripts, which are not aligned with the steps; use ctc")
                               : R"(ctc needs transcripts; set "target_unit" in data of type audio or jsonl)");
  }
  if (entry.loss->targets() == Loss::Targets::labels && !target.is_label()) {
    entry.options.fail({}, message(entry.options.type(), " needs labels, but ", name, " holds numbers; use mse"));
  }
  if (entry.loss->targets() == Loss::Targets::numbers && target.is_label()) {
    entry.options.fail({},
                       message(entry.options.type(), " needs numbers, but ", name, " holds labels; use cross_entropy"));
  }
  if (!TransformDetails::read(signature).empty() &&
      (is_a<Gaussian>(*entry.loss) || !entry.loss->takes_scaled_targets())) {
    entry.options.fail({},
                       message(entry.options.type(), R"( does not go with the data's "transform"; leave that out, )",
                               "or use mae, quantile or student_t"));
  }
  const bool scaled = std::ranges::any_of(target.offset, [](double offset) { return offset != 0; }) ||
                      std::ranges::any_of(target.scale, [](double scale) { return scale != 1; });
  if (scaled && !entry.loss->takes_scaled_targets()) {
    entry.options.fail(
        {}, message(entry.options.type(), " needs ", name, " as it is; turn off the data's \"scale\" for it"));
  }
}

}  // namespace gyre
