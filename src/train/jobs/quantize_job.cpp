#include "train/jobs/quantize_job.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "model/file/float64_model.hpp"
#include "model/int8/quantize.hpp"
#include "train/evaluation/evaluator.hpp"
#include "train/jobs/job_messages.hpp"
#include "train/report/wording.hpp"
#include "train/run_folder/training_state.hpp"

namespace gyre {
namespace {

/// A loss may grow by this share of itself, and an accuracy or an error rate worsen by this much.
constexpr double tolerated_loss = 0.01;
constexpr double tolerated_rate = 0.005;

bool is_rate(std::string_view name) {
  return std::ranges::any_of(std::array{"accuracy", "sequence_error", "token_error"},
                             [&](const char* rate) { return name == rate || name.ends_with(message('.', rate)); });
}

std::string percent_text(double share) { return message(std::round(1e4 * share) / 100); }

/// What got worse, as a multiple of what is tolerated and in words.
struct Damage {
  double degree = 0;
  std::string text;
};

Damage worst_damage(const Scores& before, const Scores& after) {
  Damage worst;
  for (const auto& [name, old] : before) {
    const bool is_loss = name == "loss" || name.ends_with(".loss");
    if ((!is_loss && !is_rate(name)) || !std::isfinite(old)) continue;
    const double now = after.at(name);
    const double rise = as_cost(name, now) - as_cost(name, old);
    const double degree =
        std::isfinite(now) ? rise / (is_loss ? tolerated_loss * std::abs(old) : tolerated_rate) : HUGE_VAL;
    if (degree > worst.degree) worst = {degree, message(name, " from ", score_text(old), " to ", score_text(now))};
  }
  return worst;
}

class QuantizedScores {
 public:
  QuantizedScores(const QuantizeJob& job, const TensorFile& exact, const Registry& registry, const Callbacks& callbacks)
      : job_(job), exact_(exact), callbacks_(callbacks), model_(load_float64_model(job.evaluation.model)) {
    if (job.evaluation.file.empty() && model_.config.find("data") == nullptr) {
      fail<InputError>(job.evaluation.model,
                       " was not trained from a config, so it has no splits. Name a file to score ",
                       "it on, or add --no-scores");
    }
    announce_gpu(job.evaluation.hardware.device, callbacks);
    EvalJob evaluation = job.evaluation;
    const SplitChecksumDetails splits = SplitChecksumDetails::read(model_.signature);
    if (evaluation.file.empty() && !splits.valid && splits.test) {
      warn(callbacks, "the model has no validation split, so these scores are of its test split");
      evaluation.split = "test";
    }
    try {
      split_ = split_for_scores(evaluation, model_, registry, callbacks);
      before_ = scores_of(model_);
    } catch (const InputError& error) {
      fail<InputError>(error.what(),
                       "\nTo score the model, give its data with --data-dir or as FILE; else add --no-scores");
    }
  }

  void report(const QuantizedFile& quantized, Json& result) const {
    const Scores after = scores_of(quantized.file);
    Scores change;
    for (const auto& [name, score] : before_) {
      if (after.contains(name) && name != "count") change[name] = after.at(name) - score;
    }
    result["float32"] = to_json(before_);
    result["int8"] = to_json(after);
    result["change"] = to_json(change);
    result["losers"] = Json::array();
    if (callbacks_.on_note) {
      callbacks_.on_note("float32 " + scores_text(before_));
      callbacks_.on_note("int8    " + scores_text(after));
    }
    const Damage damage = worst_damage(before_, after);
    if (damage.degree <= 1) return;
    std::string skips;
    for (const auto& [layer, own] : losers(quantized.layers, damage)) {
      warn(callbacks_, message("the layer ", in_quotes(layer), " alone takes ", own.text));
      result["losers"].push_back(layer);
      skips += message(" --skip ", layer);
    }
    const bool is_all = skips.empty() || result.at("losers").items().size() == quantized.layers.size();
    warn(callbacks_, message("int8 takes ", damage.text, ", which is more than ", percent_text(tolerated_loss),
                             "% of a loss or ", percent_text(tolerated_rate), " points; ",
                             is_all ? "" : message("add", skips, ", or "), "train with --set train.quantize=true"));
  }

 private:
  Scores scores_of(const SavedModel& model) const {
    Cluster alone;
    return Evaluator(model, metric_names(model, /*only_defaults=*/true), job_.evaluation.hardware).run(*split_, alone);
  }

  Scores scores_of(const TensorFile& file) const {
    SavedModel model = float64_model_in(file, job_.output);
    model.config = model_.config;
    model.signature.carry_state = model_.signature.carry_state;
    return scores_of(model);
  }

  /// The layers that lose too much when each is quantised alone, or else the one that loses most.
  std::vector<std::pair<std::string, Damage>> losers(const std::vector<std::string>& layers,
                                                     const Damage& whole) const {
    std::vector<std::pair<std::string, Damage>> found;
    for (const std::string& layer : layers) {
      const auto is_chosen = [&](std::string_view name) { return name == layer; };
      if (layer.empty()) continue;
      found.emplace_back(
          layer, layers.size() == 1 ? whole : worst_damage(before_, scores_of(quantize_model(exact_, is_chosen).file)));
    }
    std::ranges::stable_sort(found, std::greater(), [](const auto& entry) { return entry.second.degree; });
    while (!found.empty() && found.back().second.degree <= (found.size() > 1 ? 1 : 0)) found.pop_back();
    return found;
  }

  const QuantizeJob& job_;
  const TensorFile& exact_;
  const Callbacks& callbacks_;
  SavedModel model_;
  std::shared_ptr<const Split> split_;
  Scores before_;
};

bool is_within_layer(std::string_view layer, std::string_view name) {
  return layer.starts_with(name) && (layer.size() == name.size() || layer[name.size()] == '.');
}

QuantizedFile quantized_as_asked(const QuantizeJob& job, const TensorFile& exact) {
  const std::string& source = job.evaluation.model;
  if (exact.json_at(model_version_key).as_integer() >= int8_model_version)
    fail<InputError>(source, ": the model is quantised already; give the float32 model that it was made from");
  QuantizedFile quantized = quantize_model(exact, [&](std::string_view layer) {
    return std::ranges::none_of(job.skipped, [&](const std::string& name) { return is_within_layer(layer, name); });
  });
  std::vector<std::string> all = quantized.layers;
  all.insert(all.end(), quantized.left_out.begin(), quantized.left_out.end());
  if (all.empty()) {
    fail<InputError>(source, ": there is nothing to quantise, as no product or embedding of the model has 8 inputs or ",
                     "more; use it as it is");
  }
  for (const std::string& name : job.skipped) {
    if (std::ranges::none_of(all, [&](const std::string& layer) { return is_within_layer(layer, name); }))
      fail<InputError>("--skip ", name, ": no layer of that name would be quantised; ", suggestion(name, all));
  }
  if (quantized.layers.empty()) fail<InputError>("--skip leaves nothing to quantise; name fewer layers");
  return quantized;
}

}  // namespace

std::string run_quantize_job(const QuantizeJob& job, const Registry& registry, const Callbacks& callbacks) {
  // This gives the usual messages for a file that is no model.
  load_any_model(job.evaluation.model);
  const TensorFile exact = read_safetensors(model_file_at(job.evaluation.model));
  const QuantizedFile quantized = quantized_as_asked(job, exact);
  // Nothing is written that could not be loaded again.
  float64_model_in(quantized.file, job.output);

  const std::int64_t before = stored_bytes(exact);
  const std::int64_t after = stored_bytes(quantized.file);
  Json result{
      {"layers", quantized.layers}, {"skipped", quantized.left_out}, {"float32_bytes", before}, {"int8_bytes", after}};
  if (!job.skips_scores) QuantizedScores(job, exact, registry, callbacks).report(quantized, result);
  write_safetensors(job.output, quantized.file);
  if (callbacks.on_note) {
    callbacks.on_note(message("wrote ", job.output, ", whose weights take ", grouped(after),
                              " bytes: ", percent_text(static_cast<double>(after) / static_cast<double>(before)),
                              "% of ", grouped(before)));
  }
  return result.dump();
}

}  // namespace gyre
