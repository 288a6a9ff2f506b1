#include "data/words.hpp"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <random>

#include "core/message.hpp"
#include "core/tokens.hpp"

namespace gyre {
namespace {

/// Fills up short words among their characters. It is label 0, which the layer "spelling" relies on.
constexpr std::string_view padding_token = "<pad>";

icu::UnicodeString unicode(std::string_view text) {
  return icu::UnicodeString::fromUTF8({text.data(), static_cast<std::int32_t>(text.size())});
}

std::string normalised(std::string_view text, const icu::Normalizer2* (*find_form)(UErrorCode&)) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  if (const icu::Normalizer2* form = find_form(status)) form->normalize(unicode(text), status).toUTF8String(result);
  if (status > U_ZERO_ERROR) fail("text cannot be normalised: ", u_errorName(status));
  return result;
}

std::vector<std::string_view> characters_of(std::string_view word) {
  std::vector<std::string_view> characters;
  for_each_token(word, "char", [&](std::string_view character) { characters.push_back(character); });
  return characters;
}

/// Shows the model the unknown token in place of tokens that occur once, as it would otherwise never learn it.
class RareAsUnknown : public Split {
 public:
  RareAsUnknown(std::shared_ptr<const Split> inner, std::vector<std::int64_t> counts, double rate, std::uint64_t seed)
      : inner_(std::move(inner)), counts_(std::move(counts)), rate_(rate), seed_(seed) {}

  std::int64_t examples() const override { return inner_->examples(); }
  std::int64_t batches() const override { return inner_->batches(); }

  Batch batch(std::int64_t epoch, std::int64_t index) const override {
    Batch result = inner_->batch(epoch, index);
    std::seed_seq words{seed_, seed_ >> 32U, static_cast<std::uint64_t>(epoch), static_cast<std::uint64_t>(index)};
    std::mt19937 random(words);
    for (std::int32_t& token : result.at("input").mutable_values<std::int32_t>()) {
      if (counts_[token] == 1 && static_cast<double>(random()) < rate_ * 0x1p32) token = 0;
    }
    return result;
  }

 private:
  std::shared_ptr<const Split> inner_;
  std::vector<std::int64_t> counts_;
  double rate_;
  std::uint64_t seed_;
};

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result;
  unicode(text).toLower(icu::Locale::getRoot()).toUTF8String(result);
  return result;
}

std::string composed(std::string_view text) { return normalised(text, icu::Normalizer2::getNFCInstance); }

std::string decomposed(std::string_view text) { return normalised(text, icu::Normalizer2::getNFDInstance); }

std::string_view without_margins(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

std::vector<std::string> common_tokens(const TokenCounts& counts, std::int64_t min_count) {
  std::vector<std::pair<std::int64_t, std::string_view>> ranked;
  for (const auto& [token, count] : counts) {
    if (count >= min_count && token != unknown_token) ranked.emplace_back(-count, token);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> tokens;
  tokens.reserve(ranked.size());
  for (const auto& [count, token] : ranked) tokens.emplace_back(token);
  return tokens;
}

Sentence words_of(std::string_view text, bool punctuation) {
  Sentence words;
  for_each_token(text, "word", [&](std::string_view word) {
    if (word == end_of_line_token) return;
    if (!punctuation || word == unknown_token) {
      words.emplace_back(word);
      return;
    }
    const std::vector<std::string_view> characters = characters_of(word);
    const auto code = [&](std::size_t i) { return i < characters.size() ? unicode(characters[i]).char32At(0) : ' '; };
    bool open = false;
    for (std::size_t i = 0; i < characters.size(); ++i) {
      const bool apart = u_ispunct(code(i)) != 0 && (u_isalnum(code(i - 1)) == 0 || u_isalnum(code(i + 1)) == 0);
      if (apart || !open) words.emplace_back();
      words.back() += characters[i];
      open = !apart;
    }
  });
  return words;
}

TokenInputs::TokenInputs(const Options& options)
    : options_(options),
      lowercase_(options.get("lowercase", false, "Whether tokens are put in lower case. `characters` keep theirs.")),
      min_count_(options.get<std::int64_t>("min_count", 1, "Rarer tokens become `<unk>`.", at_least(1))),
      vocabulary_size_(options.optional<std::int32_t>(
          "vocabulary_size", "Keeps this many tokens at most: the commonest, and `<unk>`.", at_least(2))),
      rare_as_unknown_(options.get("rare_as_unknown", 0.5,
                                   "The chance that training sees `<unk>` for a token that occurs only once.",
                                   between(0, 1))),
      characters_(options.optional<std::int64_t>(
          "characters", "Adds the input `characters`, with this many of each word at most: its start and its end.",
          between(1, 256))),
      batching_(options) {}

std::vector<Field> TokenInputs::fit(const std::vector<Sentence>& sentences) const {
  TokenCounts tokens;
  TokenCounts characters;
  for (const Sentence& sentence : sentences) {
    for (const std::string& token : sentence) {
      ++tokens[lowercase_ ? lower_case(token) : token];
      if (!spells()) continue;
      for (const std::string_view character : characters_of(token)) ++characters[std::string(character)];
    }
  }
  std::vector<Field> fields{{.name = "input", .ragged = true, .labels = common_tokens(tokens, min_count_)}};
  std::vector<std::string>& labels = fields[0].labels;
  if (labels.empty()) options_.fail("min_count", "no token is that common");
  labels.emplace(labels.begin(), unknown_token);
  if (vocabulary_size_ && std::ssize(labels) > *vocabulary_size_) labels.resize(*vocabulary_size_);
  if (!characters_) return fields;

  std::vector<std::string> alphabet = common_tokens(characters, 1);
  alphabet.insert(alphabet.begin(), {std::string(padding_token), std::string(unknown_token)});
  fields.push_back({.name = "characters", .ragged = true, .shape = {*characters_}, .labels = alphabet});
  return fields;
}

Examples TokenInputs::encode(const std::vector<Sentence>& sentences, const Signature& signature,
                             Reader::Purpose purpose) const {
  Examples examples(signature, purpose);
  const Vocabulary vocabulary(signature.inputs.at(0).labels);
  for (const Sentence& sentence : sentences) {
    for (const std::string& token : sentence) {
      examples.columns[0].labels.push_back(vocabulary.find(lowercase_ ? lower_case(token) : token));
    }
    examples.end_example(std::ssize(sentence));
  }
  if (!spells()) return examples;

  if (signature.inputs.size() != 2 || signature.inputs[1].shape.size() != 1)
    fail<InputError>(R"(the model has no input for "characters")");
  const Vocabulary alphabet(signature.inputs[1].labels);
  const std::int64_t width = signature.inputs[1].shape.at(0);
  std::vector<std::int32_t>& spelt = examples.columns[1].labels;
  for (const Sentence& sentence : sentences) {
    for (const std::string& word : sentence) {
      std::vector<std::string_view> characters = characters_of(word);
      if (std::ssize(characters) > width) {
        characters.erase(characters.begin() + width / 2, characters.end() - (width - width / 2));
      }
      for (const std::string_view character : characters) spelt.push_back(alphabet.find(character));
      spelt.resize(spelt.size() + width - characters.size());
    }
  }
  return examples;
}

std::shared_ptr<const Split> TokenInputs::training_split(Examples examples, std::uint64_t seed) const {
  std::vector<std::int64_t> counts(examples.columns[0].field.labels.size());
  for (const std::int32_t token : examples.columns[0].labels) ++counts[token];
  return std::make_shared<RareAsUnknown>(batching_.shuffled(std::move(examples), seed), std::move(counts),
                                         rare_as_unknown_, seed);
}

std::shared_ptr<const Split> TokenInputs::split_in_order(Examples examples) const {
  return batching_.in_order(std::move(examples));
}

}  // namespace gyre
