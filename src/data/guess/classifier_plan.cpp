#include "data/guess/classifier_plan.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// With more, a recurrent layer alone has enough to learn from.
constexpr std::int64_t most_examples_of_small_set = 5000;
/// A tenth of fewer would pick the best weights by chance.
constexpr std::int64_t least_examples_to_validate = 500;
constexpr std::int64_t small_batch = 16;
/// Fewer steps lose sharp shapes, such as a heartbeat's.
constexpr double most_steps_for_the_recurrence = 80;
/// The last convolution sees as far as it would if strides had shortened the series to this.
constexpr double coarsest_steps = 20;

struct ClassSurvey {
  std::int64_t median_steps = 0;
  std::int64_t rarest_class = 0;
  std::int64_t commonest_class = 0;
};

ClassSurvey survey_classes(const Split& split, const Field& input, const Field& target) {
  Sizes lengths;
  Sizes counts(target.labels.size());
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    const Batch batch = split.batch(0, index);
    const std::span<const std::int32_t> labels = batch.at(target.name).values<std::int32_t>();
    for (std::size_t row = 0; row < labels.size(); ++row) {
      lengths.push_back(input.ragged ? batch.at(input.lengths_name()).values<std::int32_t>()[row]
                                     : batch.at(input.name).shape()[0]);
      if (labels[row] >= 0) ++counts.at(labels[row]);
    }
  }
  std::ranges::sort(lengths);
  return {lengths.at(lengths.size() / 2), std::ranges::min(counts), std::ranges::max(counts)};
}

std::int64_t parts_of_at_most(std::int64_t whole, std::int64_t part) { return (whole + part - 1) / part; }

int halvings_to(double most, std::int64_t steps) {
  return std::max(0, static_cast<int>(std::ceil(std::log2(static_cast<double>(steps) / most))));
}

/// Three or four layers, each of which sees further than the one before: first by strides, and once the series is short
/// enough, by dilation.
void add_convolutions(std::vector<Draft::Entry>& model, std::int64_t steps, const std::string& reason) {
  const int doublings = halvings_to(coarsest_steps, steps);
  const int layers = std::clamp(doublings, 3, 4);
  int halvings_left = halvings_to(most_steps_for_the_recurrence, steps);
  for (int i = 0, dilation = 1; i < layers; ++i) {
    const int own = (doublings + layers - 1 - i) / layers;
    const int halvings = std::min(own, halvings_left);
    halvings_left -= halvings;
    const int stride = 1 << halvings;
    Json layer{{"type", "conv1d"}, {"size", 48}, {"kernel", std::max(i == 0 ? 9 : 5, 2 * stride + 1)}};
    if (stride > 1) layer["stride"] = stride;
    if (dilation > 1) layer["dilation"] = dilation;
    layer["bias"] = false;
    dilation <<= own - halvings;
    model.push_back({"", layer, i == 0 ? reason : ""});
    model.push_back({"", "batch_norm", ""});
    model.push_back({"", i + 1 < layers ? Json("relu") : Json{{"type", "relu"}, {"name", "shapes"}}, ""});
  }
}

}  // namespace

std::optional<ClassifierPlan> plan_classifier(const Dataset& data, const Json& options, const Json& given) {
  constexpr std::array types{"ts", "numpy", "jsonl", "csv"};
  const Signature& signature = data.signature;
  const Field& input = signature.inputs.at(0);
  const Field& target = signature.targets.at(0);
  const bool is_forecast = options.find("horizon") != nullptr || options.find("target_rows") != nullptr;
  if (std::ranges::count(types, options.at("type").as_string()) == 0 ||
      signature.inputs.size() + signature.targets.size() > 2 || input.is_label() || !input.per_step() ||
      input.shape.size() > 1 || !target.is_label() || target.per_step() || is_forecast)
    return std::nullopt;
  const std::int64_t held_out =
      data.valid && given.find("split") == nullptr && given.find("valid") == nullptr ? data.valid->examples() : 0;
  const std::int64_t all = data.train->examples() + held_out;
  const ClassSurvey survey = survey_classes(*data.train, input, target);
  constexpr std::int64_t fewest_steps = 8;
  if (all > most_examples_of_small_set || survey.median_steps < fewest_steps) return std::nullopt;

  ClassifierPlan plan;
  const bool uses_all = held_out > 0 && all < least_examples_to_validate;
  if (uses_all) {
    plan.data.push_back(
        {"split",
         {{"valid", 0}},
         message("a tenth of ", all, " examples is too few to choose weights by, so all are trained on")});
  }
  const std::int64_t examples = uses_all ? all : data.train->examples();
  // Equal batches: a last one of a row or two would upset batch norm.
  std::int64_t batch_size = parts_of_at_most(examples, parts_of_at_most(examples, small_batch));
  if (const Json* chosen = given.find("batch_size"); chosen != nullptr && chosen->is_integer()) {
    batch_size = chosen->as_integer();
  } else {
    plan.data.push_back({"batch_size", batch_size, "small batches give a small set more updates"});
  }

  const int halvings = halvings_to(most_steps_for_the_recurrence, survey.median_steps);
  const std::string shortening = halvings == 0
                                     ? ""
                                     : message(", and shorten a usual ", survey.median_steps, " steps to ",
                                               parts_of_at_most(survey.median_steps, std::int64_t{1} << halvings));
  add_convolutions(plan.model, survey.median_steps, "convolutions find local shapes" + shortening);
  const auto add = [&](const char* layer, const char* comment) {
    plan.model.push_back({"", Json::parse(layer), comment});
  };
  add(R"({"type": "gru", "name": "rnn", "size": 32, "bidirectional": true})", "reads the order of the shapes");
  add(R"({"type": "concatenate", "name": "both", "inputs": ["shapes", "rnn"]})", "");
  add(R"({"type": "pool", "name": "mean", "mode": "mean"})", "how much of each there is");
  add(R"({"type": "pool", "name": "max", "mode": "max", "inputs": "both"})", "and whether it occurs at all");
  add(R"({"type": "concatenate", "inputs": ["mean", "max"]})", "");
  add(R"({"type": "dropout", "rate": 0.3})", "against learning the examples by heart");
  add(R"({"type": "dense", "name": "head"})", "its size comes from the data");

  plan.loss = {
      "loss", {{"type", "cross_entropy"}, {"label_smoothing", 0.1}}, "smoothing keeps it from growing too sure"};
  constexpr std::int64_t lopsided = 5;
  if (survey.commonest_class >= lopsided * survey.rarest_class) {
    plan.loss.comment += message(R"(; the classes have from )", survey.rarest_class, " to ", survey.commonest_class,
                                 R"( examples, so if the rare ones matter most, add "class_weights": "balanced")");
  }
  constexpr std::int64_t least_updates = 400, least_epochs = 40;
  const std::int64_t batches = parts_of_at_most(examples, batch_size);
  const std::int64_t epochs = std::max(least_epochs, parts_of_at_most(least_updates, batches));
  plan.train = {{"optimizer", {{"type", "adamw"}, {"learning_rate", 0.004}, {"weight_decay", 0.05}}, ""},
                {"schedule", "cosine", "the rate falls to 0 by the last epoch"},
                {"clip_norm", 1, "guards against exploding gradients"},
                {"epochs", epochs, message(epochs * batches, " updates")}};
  if (epochs > least_epochs) plan.train.push_back({"validate_every", parts_of_at_most(epochs, least_epochs), ""});
  plan.summary =
      message(all, " examples of ", target.width(),
              " classes are few for a recurrent layer alone, so convolutions come first", shortening,
              uses_all ? ". None is held out, so score the model on a file of other examples: gyre eval RUN FILE" : "");
  return plan;
}

}  // namespace gyre
