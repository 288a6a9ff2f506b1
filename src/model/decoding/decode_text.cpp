#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "io/pair_text.hpp"
#include "model/decoding/sampling.hpp"
#include "model/model_state.hpp"

namespace gyre {
namespace {

using TokenRows = std::vector<std::vector<std::int32_t>>;

constexpr std::size_t texts_in_a_batch = 128;

/// Joins letters and their marks into the characters that the model knows.
class Composer {
 public:
  explicit Composer(const Signature& signature) : known_(CompositionDetails::read(signature)) {
    for (const auto& [parts, character] : known_.characters) {
      characters_[parts] = character;
      longest_ = std::max(longest_, parts.size());
    }
  }

  std::string operator()(std::string_view text) const {
    std::string result;
    while (!text.empty()) {
      std::size_t size = std::min(longest_, text.size());
      while (size > 1 && !characters_.contains(text.substr(0, size))) --size;
      result += size > 1 ? characters_.at(text.substr(0, size)) : text.substr(0, 1);
      text.remove_prefix(size);
    }
    return result;
  }

 private:
  CompositionDetails known_;
  /// Views of `known_`.
  std::unordered_map<std::string_view, std::string_view> characters_;
  std::size_t longest_ = 1;
};

TokenRows tokens_of(std::span<const std::string> texts, const Signature& signature, const Field& field,
                    const std::string& side) {
  const TextRule rule = TextRule::of(signature, side);
  const Vocabulary vocabulary(field.labels);
  const Composer composed(signature);
  TokenRows rows;
  for (const std::string& text : texts) {
    if (find_bad_text(text) != std::string::npos) fail<InputError>("a ", side, " is not UTF-8 text");
    std::vector<std::int32_t>& row = rows.emplace_back();
    for (const std::string& token : rule.tokens_of(composed(text))) {
      row.push_back(side == "source" ? find_in_any_case(vocabulary, token) : vocabulary.find(token));
      if (row.back() < 0) fail<InputError>(in_quotes(token), " is not in the model's vocabulary");
    }
  }
  return rows;
}

std::map<std::string, Tensor> batch_of(std::span<const std::vector<std::int32_t>> rows, const Field& field) {
  std::vector<std::int32_t> lengths;
  for (const std::vector<std::int32_t>& row : rows) lengths.push_back(static_cast<std::int32_t>(row.size()));
  Tensor tokens = Tensor::zeros(int32, {std::ranges::max(lengths), std::ssize(rows)});
  const std::span<std::int32_t> out = tokens.mutable_values<std::int32_t>();
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t step = 0; step < rows[row].size(); ++step) out[step * rows.size() + row] = rows[row][step];
  }
  return {{field.name, tokens}, {field.lengths_name(), Tensor::of(lengths)}};
}

/// Calls `take` with each batch of sources, and with the position of its first.
void for_each_batch(std::span<const std::string> sources, const Signature& signature,
                    const std::function<void(const std::map<std::string, Tensor>&, std::size_t)>& take) {
  if (signature.inputs.empty()) fail<InputError>(why_only_by_name());
  const TokenRows rows = tokens_of(sources, signature, signature.inputs[0], "source");
  if (const auto empty = std::ranges::find(rows, TokenRows::value_type()); empty != rows.end()) {
    fail<InputError>("source ", empty - rows.begin() + 1, " is empty");
  }
  for (std::size_t first = 0; first < rows.size(); first += texts_in_a_batch) {
    take(batch_of(std::span(rows).subspan(first, std::min(texts_in_a_batch, rows.size() - first)), signature.inputs[0]),
         first);
  }
}

}  // namespace

std::vector<std::vector<Hypothesis>> Model::decode_text(const std::vector<std::string>& sources,
                                                        const DecodeOptions& options) const {
  std::vector<std::vector<Hypothesis>> results;
  for_each_batch(sources, signature(), [&](const std::map<std::string, Tensor>& batch, std::size_t first) {
    DecodeOptions own = options;
    own.seed = seed_after(options.seed, static_cast<std::int64_t>(first));
    std::ranges::move(decode(batch, own), std::back_inserter(results));
  });
  return results;
}

std::vector<Hypothesis> Model::score_text(const std::vector<std::string>& sources,
                                          const std::vector<std::string>& targets, const ScoreOptions& options) const {
  const CompiledDecoder& decoder = state_->decoder();
  if (sources.size() != targets.size()) fail("score_text: ", sources.size(), " sources, ", targets.size(), " targets");
  const TokenRows rows = tokens_of(targets, signature(), *signature().find(outputs()[0].target), "target");
  std::vector<Hypothesis> results;
  for_each_batch(sources, signature(), [&](const std::map<std::string, Tensor>& batch, std::size_t first) {
    const auto own = std::span(rows).subspan(first, std::min(texts_in_a_batch, rows.size() - first));
    std::ranges::move(decoder.score(batch, own, {.alignments = options.alignments}), std::back_inserter(results));
  });
  return results;
}

}  // namespace gyre
