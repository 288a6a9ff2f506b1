#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/examples.hpp"

// What the readers of sentences share.
namespace gyre {

using Sentence = std::vector<std::string>;

/// By Unicode's rules, whatever the locale.
std::string lower_case(std::string_view text);
/// In Unicode's normal form C, so that "é" is one character however it was saved.
std::string composed(std::string_view text);
/// In normal form D.
std::string decomposed(std::string_view text);
std::string_view without_margins(std::string_view text);
/// Cuts at white space. With `punctuation`, each such mark is a word too, unless it stands between two letters or
/// digits.
Sentence words_of(std::string_view text, bool punctuation);

using TokenCounts = std::unordered_map<std::string, std::int64_t>;
/// The commonest first, without the unknown token.
std::vector<std::string> common_tokens(const TokenCounts& counts, std::int64_t min_count);

/// The options by which tokens become a model's inputs: "input", and "characters" if they are asked for.
class TokenInputs {
 public:
  explicit TokenInputs(const Options& options);

  bool spells() const { return characters_.has_value(); }
  /// With vocabularies from the training sentences.
  std::vector<Field> fit(const std::vector<Sentence>& sentences) const;
  /// An example for each sentence. The targets are left to the caller.
  Examples encode(const std::vector<Sentence>& sentences, const Signature& signature, Reader::Purpose purpose) const;

  std::shared_ptr<const Split> training_split(Examples examples, std::uint64_t seed) const;
  std::shared_ptr<const Split> split_in_order(Examples examples) const;

 private:
  Options options_;
  bool lowercase_;
  std::int64_t min_count_;
  std::optional<std::int32_t> vocabulary_size_;
  double rare_as_unknown_;
  std::optional<std::int64_t> characters_;
  LengthBatching batching_;
};

}  // namespace gyre
