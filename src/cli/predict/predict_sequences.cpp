#include "cli/predict/predict_sequences.hpp"

#include <algorithm>
#include <cmath>

#include "cli/predict/predict_sound.hpp"
#include "cli/predict/predict_table.hpp"
#include "core/messages/message.hpp"
#include "core/options/plugin_types.hpp"
#include "data/batch_parts.hpp"
#include "data/text/pair_files.hpp"
#include "data/words.hpp"
#include "io/files.hpp"
#include "model/decoding/decode.hpp"
#include "model/decoding/sampling.hpp"

namespace gyre {
namespace {

Json describe(const Hypothesis& hypothesis, const DecodeOptions& options) {
  if (std::isnan(hypothesis.score)) return {{"output", Json()}, {"score", Json()}};
  Json json = {{"output", hypothesis.text}, {"score", static_cast<float>(hypothesis.score)}};
  if (options.length_penalty > 0) json["log_probability"] = static_cast<float>(hypothesis.log_probability);
  if (hypothesis.cut_short) json["cut_short"] = true;
  if (!options.alignments) return json;
  const Sizes& shape = hypothesis.alignment.shape();
  for (std::int64_t step = 0; step < shape[0]; ++step) {
    const std::span<const float> row = hypothesis.alignment.values<float>().subspan(step * shape[1], shape[1]);
    json["alignment"].push_back(std::vector<float>(row.begin(), row.end()));
  }
  return json;
}

Json decoded_line(const std::vector<Hypothesis>& hypotheses, const DecodeOptions& options) {
  Json line = describe(hypotheses.at(0), options);
  if (options.best == 1) return line;
  for (const Hypothesis& hypothesis : hypotheses) line["best"].push_back(describe(hypothesis, options));
  return line;
}

std::vector<Hypothesis> scored_pairs(const Model& model, const std::string& file, bool alignments) {
  const Json& data = model.config().at("data");
  if (qualified_type(data) != "sequence_pairs") fail<InputError>("--score needs data of the type sequence_pairs");
  std::vector<std::string> sources;
  std::vector<std::string> targets;
  for (TextPair& pair : pairs_to_score(Options(data), file, CommandContext::warn)) {
    sources.push_back(std::move(pair.source));
    targets.push_back(std::move(pair.targets[0]));
  }
  return model.score_text(sources, targets, {.alignments = alignments});
}

}  // namespace

void add_search_arguments(Arguments& arguments, DecodeOptions& options) {
  arguments.add("--beam-size", options.beam_size,
                "For a model that writes sequences, the hypotheses kept at each step; 1 is greedy",
                {.placeholder = "N"});
  arguments.add("--length-penalty", options.length_penalty,
                "Ranks a decoder's hypotheses by their log probability over their length to this power",
                {.placeholder = "POWER"});
  arguments.add("--min-length", options.min_length, "The fewest tokens that a decoder writes", {.placeholder = "N"});
  arguments.add("--max-length", options.max_length, "If above 0, the most that it writes", {.placeholder = "N"});
  arguments.add("--max-length-ratio", options.max_length_ratio, "If above 0, the most for each token of the input",
                {.placeholder = "RATIO"});
}

void add_top_arguments(Arguments& arguments, std::int64_t& top_k, double& top_p) {
  arguments.add("--top-k", top_k, "If above 0, draws only among so many of the likeliest tokens", {.placeholder = "N"});
  arguments.add("--top-p", top_p, "Draws only among the fewest tokens that together have this probability",
                {.placeholder = "P"});
}

void SequencePrediction::declare(Arguments& arguments) {
  add_search_arguments(arguments, options_);
  arguments.add("--best", options_.best, "Also lists so many hypotheses, up to the beam size; or so many draws",
                {.placeholder = "N"});
  arguments.add("--temperature", options_.temperature, "If above 0, a decoder draws its tokens; lower is tamer",
                {.placeholder = "T"});
  add_top_arguments(arguments, options_.top_k, options_.top_p);
  arguments.add("--seed", seed_, "The same seed gives the same draws", {.placeholder = "N"});
  arguments.add_flag("--alignments", options_.alignments, "Adds the weights of a decoder's attention");
  arguments.add_flag("--score", scores_pairs_, "Scores the file's own targets under a decoder, and searches for none");
}

void SequencePrediction::check(const Model& model) {
  options_.seed = static_cast<std::uint64_t>(seed_);
  const std::string& decoding = model.outputs()[0].decoding;
  check_decode_options(options_, decoding);
  if (seed_ != 0 && options_.temperature == 0) fail<InputError>("--seed: nothing is drawn without --temperature");
  if (scores_pairs_ && decoding != "decoder") fail<InputError>("--score: the model has no decoder");
  if (scores_pairs_ && options_ != DecodeOptions{.alignments = options_.alignments}) {
    fail<InputError>("--score: nothing is searched for, so of the options for that only --alignments applies");
  }
}

void SequencePrediction::write(const Model& model, const ShownValues& shown, const std::string& file,
                               const std::string& output, const CommandContext& context,
                               const std::function<std::shared_ptr<const Split>()>& read_examples) const {
  const std::string name = lower_case(output);
  const bool as_text = name.ends_with(".txt");
  const bool as_table = names_table(output);
  const char delimiter = name.ends_with(".tsv") ? '\t' : ',';
  if (names_wav(output)) fail<InputError>("-o ", output, ": the model writes text; name a .jsonl, .csv or .txt file");
  if (((as_text || as_table) && (options_.best > 1 || options_.alignments || !shown.empty())) ||
      (as_text && scores_pairs_)) {
    fail<InputError>("-o ", output, ": such a file has no room for all that was asked for; name a .jsonl file");
  }
  if (scores_pairs_ && !shown.empty())
    fail<InputError>("--show: a decoder's values are shown for what it writes itself; leave --score out");
  OutputFile out(output);
  if (as_table) out.write(message("output", delimiter, "score\n"));
  std::int64_t written = 0;
  std::int64_t not_finite = 0;
  std::int64_t cut_short = 0;
  const auto add = [&](const std::vector<Hypothesis>& hypotheses, const std::vector<ShownTensor>& values,
                       std::int64_t row) {
    const Hypothesis& first = hypotheses[0];
    if (as_table) {
      const std::string score = std::isfinite(first.score) ? Json(static_cast<float>(first.score)).dump() : "";
      out.write(message(written_cell(first.text, delimiter), delimiter, score, '\n'));
    } else if (as_text) {
      out.write(first.text + '\n');
    } else {
      Json line = decoded_line(hypotheses, options_);
      for (const ShownTensor& value : values) line[value.key] = value.of_example(row);
      out.write(line.dump() + '\n');
    }
    ++written;
    not_finite += std::isnan(first.score) ? 1 : 0;
    cut_short += first.cut_short ? 1 : 0;
  };
  if (scores_pairs_) {
    for (const Hypothesis& hypothesis : scored_pairs(model, file, options_.alignments)) add({hypothesis}, {}, 0);
  } else {
    for_each_part(*read_examples(), model.signature(), [&](const Batch& batch) {
      DecodeOptions own = options_;
      if (own.temperature > 0) own.seed = seed_after(own.seed, written);
      const std::vector<std::vector<Hypothesis>> rows = model.decode(batch, own);
      const std::vector<ShownTensor> values = shown.of_batch(batch, rows);
      for (std::int64_t row = 0; row < std::ssize(rows); ++row) add(rows[row], values, row);
    });
  }
  out.commit();
  if (not_finite > 0) CommandContext::warn(message("the model's output is not a number for ", not_finite, " inputs"));
  if (cut_short > 0)
    CommandContext::warn(message(cut_short, " of ", written, " outputs were cut short; see --max-length"));
  if (output != "-") context.note(message("wrote ", written, " predictions to ", output));
}

}  // namespace gyre
