#include "train/run_folder/training_state.hpp"

#include <limits>

namespace gyre {
namespace {

constexpr std::size_t max_samples = 400;

void add_to(LossTrace::Sample& accumulator, const LossTrace::Sample& part) {
  accumulator.epoch += part.epoch;
  accumulator.loss += part.loss;
  accumulator.learning_rate += part.learning_rate;
  accumulator.gradient_norm += part.gradient_norm;
  accumulator.steps += part.steps;
}

/// JSON has null for what is not finite.
double number_from(const Json& json) {
  return json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.as_number();
}

Json optional_json(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

std::optional<double> optional_from(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.as_number());
}

std::int64_t count_from(const Json& json, std::string_view key) {
  const std::int64_t count = json.at(key).as_integer();
  if (count < 0) throw InputError("\"" + std::string(key) + "\" is negative");
  return count;
}

Scores scores_from(const Json* json) {
  Scores scores;
  if (json == nullptr) return scores;
  for (std::size_t i = 0; i < json->keys().size(); ++i) scores[json->keys()[i]] = number_from(json->items()[i]);
  return scores;
}

}  // namespace

void LossTrace::add(double epoch, const StepRecord& step) {
  if (samples.size() == max_samples && samples.back().steps >= stride) {
    for (std::size_t i = 0; i < max_samples / 2; ++i) {
      samples[i] = samples[2 * i];
      add_to(samples[i], samples[2 * i + 1]);
    }
    samples.resize(max_samples / 2);
    stride *= 2;
  }
  if (samples.empty() || samples.back().steps >= stride) samples.emplace_back();
  add_to(samples.back(), {epoch, step.loss, step.learning_rate, step.gradient_norm, 1});
}

void StepMeans::add(const StepRecord& step) {
  ++steps;
  targets += step.targets;
  sums["loss"] += step.loss * step.targets;
  sums["gradient_norm"] += step.gradient_norm;
  for (const auto& [name, value] : step.monitored) sums[name] += value;
}

Scores StepMeans::means() const {
  Scores result;
  for (const auto& [name, sum] : sums) result[name] = sum / (name == "loss" ? targets : steps);
  return result;
}

Json to_json(const Scores& scores) {
  Json json = Json::object();
  if (scores.contains("loss")) json["loss"] = scores.at("loss");
  if (scores.contains("count")) json["count"] = static_cast<std::int64_t>(scores.at("count"));
  if (scores.contains("count") && scores.contains("not_finite"))
    json["not_finite"] = static_cast<std::int64_t>(scores.at("not_finite"));
  for (const auto& [name, value] : scores) {
    if (json.find(name) == nullptr) json[name] = value;
  }
  return json;
}

Json to_json(const EvaluationRecord& record) {
  Json json{{"epoch", record.epoch},
            {"step", record.step},
            {"seconds", record.seconds},
            {"learning_rate", record.learning_rate},
            {"skipped_steps", record.skipped_steps},
            {"best", record.best}};
  if (!record.train.empty()) json["train"] = to_json(record.train);
  if (!record.valid.empty()) json["valid"] = to_json(record.valid);
  if (!record.test.empty()) json["test"] = to_json(record.test);
  return json;
}

EvaluationRecord record_from_json(const Json& json) {
  return {.epoch = json.at("epoch").as_number(),
          .step = count_from(json, "step"),
          .seconds = json.at("seconds").as_number(),
          .learning_rate = number_from(json.at("learning_rate")),
          .skipped_steps = count_from(json, "skipped_steps"),
          .train = scores_from(json.find("train")),
          .valid = scores_from(json.find("valid")),
          .test = scores_from(json.find("test")),
          .best = json.at("best").as_bool()};
}

Json TrainingState::to_json() const {
  Json samples = Json::array();
  for (const LossTrace::Sample& sample : trace.samples) {
    samples.push_back(std::vector{sample.epoch, sample.loss, sample.learning_rate, sample.gradient_norm, sample.steps});
  }
  return {{"epoch", epoch},
          {"batch", batch},
          {"step", step},
          {"seconds", seconds},
          {"learning_rate", learning_rate},
          {"skipped", skipped},
          {"skipped_in_a_row", skipped_in_a_row},
          {"evaluated_step", evaluated_step},
          {"best", best ? gyre::to_json(*best) : Json()},
          {"plateau_best", optional_json(plateau.best)},
          {"plateau_bad_evaluations", plateau.bad_evaluations},
          {"plateau_cooldown_left", plateau.cooldown_left},
          {"plateau_scale", plateau.scale},
          {"patience_best", optional_json(patience.best)},
          {"patience_bad_evaluations", patience.bad_evaluations},
          {"recent_sums", gyre::to_json(recent.sums)},
          {"recent_steps", recent.steps},
          {"recent_targets", recent.targets},
          {"trace_stride", trace.stride},
          {"trace", samples}};
}

TrainingState TrainingState::from_json(const Json& json) {
  TrainingState state;
  state.epoch = count_from(json, "epoch");
  state.batch = count_from(json, "batch");
  state.step = count_from(json, "step");
  state.seconds = json.at("seconds").as_number();
  state.learning_rate = number_from(json.at("learning_rate"));
  state.skipped = count_from(json, "skipped");
  state.skipped_in_a_row = count_from(json, "skipped_in_a_row");
  state.evaluated_step = json.at("evaluated_step").as_integer();
  if (!json.at("best").is_null()) state.best = record_from_json(json.at("best"));
  state.plateau = {optional_from(json.at("plateau_best")), count_from(json, "plateau_bad_evaluations"),
                   count_from(json, "plateau_cooldown_left"), json.at("plateau_scale").as_number()};
  state.patience = {optional_from(json.at("patience_best")), count_from(json, "patience_bad_evaluations")};
  state.recent = {scores_from(&json.at("recent_sums")), json.at("recent_steps").as_number(),
                  json.at("recent_targets").as_number()};
  state.trace.stride = json.at("trace_stride").as_number();
  for (const Json& sample : json.at("trace").items()) {
    if (sample.items().size() != 5) throw InputError("a point of \"trace\" does not have 5 numbers");
    const auto value = [&](std::size_t i) { return number_from(sample.items()[i]); };
    state.trace.samples.push_back({value(0), value(1), value(2), value(3), value(4)});
  }
  return state;
}

}  // namespace gyre
