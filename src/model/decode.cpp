#include "model/decode.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "core/tokens.hpp"
#include "gyre/model/model.hpp"
#include "model/ctc_search.hpp"

namespace gyre {

void check_decode_options(const DecodeOptions& options) {
  constexpr std::int64_t max_beam_size = 1000;
  if (options.beam_size < 1 || options.beam_size > max_beam_size) {
    fail<InputError>("the beam size must be from 1 to ", max_beam_size, ", not ", options.beam_size);
  }
  if (options.best < 1 || options.best > options.beam_size) {
    fail<InputError>("the number of best hypotheses must be from 1 to the beam size of ", options.beam_size, ", not ",
                     options.best);
  }
}

std::string text_of(std::span<const std::int32_t> tokens, const Signature& signature, const Field& target) {
  const Json* unit = signature.details.find("target_unit");
  const bool spaced = unit == nullptr || *unit != Json("char");
  std::string text;
  for (const std::int32_t token : tokens) {
    if (spaced && !text.empty()) text += ' ';
    text += token < 0 ? unknown_token : target.labels.at(token);
  }
  return text;
}

std::vector<std::vector<Hypothesis>> Model::decode(const std::map<std::string, Tensor>& inputs,
                                                   const DecodeOptions& options) const {
  check_decode_options(options);
  const auto output = std::ranges::find(outputs(), "ctc", &Output::decoding);
  if (output == outputs().end()) fail<InputError>("the model writes no sequences, so it cannot decode; use predict");
  const std::map<std::string, Tensor> results = predict(inputs);
  const auto lengths = results.find(output->name + "_lengths");
  std::vector<std::vector<Hypothesis>> rows = ctc_search(
      results.at(output->name),
      lengths == results.end() ? std::span<const std::int32_t>() : lengths->second.values<std::int32_t>(), options);
  for (std::vector<Hypothesis>& row : rows) {
    for (Hypothesis& each : row) each.text = text_of(each.tokens, signature(), *signature().find(output->target));
  }
  return rows;
}

}  // namespace gyre
