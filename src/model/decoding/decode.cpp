#include "model/decoding/decode.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "gyre/model/model.hpp"
#include "io/tokens.hpp"
#include "model/decoding/ctc_search.hpp"
#include "model/decoding/sampling.hpp"
#include "model/model_state.hpp"

namespace gyre {

void check_decode_options(const DecodeOptions& options) {
  constexpr std::int64_t max_beam_size = 1000;
  constexpr std::int64_t max_length_penalty = 10;
  const auto require = [](const char* name, auto value, std::int64_t low, std::int64_t high) {
    const auto number = static_cast<double>(value);
    if (number >= static_cast<double>(low) && number <= static_cast<double>(high)) return;
    fail<InputError>(name, " must be from ", low, " to ", high, ", not ", value);
  };
  require("the beam size", options.beam_size, 1, max_beam_size);
  require("the number of best hypotheses", options.best, 1, max_beam_size);
  if (options.temperature == 0 && options.best > options.beam_size) {
    fail<InputError>("a beam size of ", options.beam_size, " cannot give the ", options.best, " best hypotheses");
  }
  require("the length penalty", options.length_penalty, 0, max_length_penalty);
  require("the maximum length", options.max_length, 0, max_decoded_tokens);
  require("the minimum length", options.min_length, 0,
          options.max_length > 0 ? options.max_length : max_decoded_tokens);
  require("the maximum length ratio", options.max_length_ratio, 0, max_decoded_tokens);
  check_sampling(options.temperature, options.top_k, options.top_p);
  if (options.temperature > 0 && options.beam_size > 1) {
    fail<InputError>("a beam search draws nothing; give either a beam size or a temperature");
  }
}

void check_decode_options(const DecodeOptions& options, const std::string& decoding) {
  check_decode_options(options);
  DecodeOptions usual;
  if (decoding == "ctc") usual = {.beam_size = options.beam_size, .best = options.best};
  if (decoding == "decoder" || options == usual) return;
  fail<InputError>(decoding.empty() ? "the model writes no sequences, so there is nothing to search"
                                    : "a CTC model takes only a beam size and a number of best hypotheses");
}

std::string text_of(std::span<const std::int32_t> tokens, const Signature& signature, const Field& target) {
  const bool spaced = TextDetails::read(signature, "target").unit != "char";
  std::string text;
  for (const std::int32_t token : tokens) {
    if (spaced && !text.empty()) text += ' ';
    text += token < 0 ? unknown_token : target.labels.at(token);
  }
  return text;
}

std::vector<std::vector<Hypothesis>> Model::decode(const std::map<std::string, Tensor>& inputs,
                                                   const DecodeOptions& options) const {
  if (state_->saved.decoder) return state_->decoder().decode(complete_inputs(signature(), inputs), options);
  check_decode_options(options, "ctc");
  const auto output = std::ranges::find(outputs(), "ctc", &Output::decoding);
  if (output == outputs().end()) fail<InputError>("the model writes no sequences, so it cannot decode; use predict");
  const std::map<std::string, Tensor> results = predict(inputs);
  const auto lengths = results.find(output->name + "_lengths");
  std::vector<std::vector<Hypothesis>> rows = ctc_search(
      results.at(output->name),
      lengths == results.end() ? std::span<const std::int32_t>() : lengths->second.values<std::int32_t>(), options);
  for (std::vector<Hypothesis>& row : rows) {
    for (Hypothesis& each : row) {
      each.text = text_of(each.tokens, signature(), *signature().find(output->target));
      each.log_probability = each.score;
    }
  }
  return rows;
}

}  // namespace gyre
