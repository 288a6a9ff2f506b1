#include "data/text/token_inputs.hpp"

#include <random>

#include "core/messages/message.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

/// Fills up short words among their characters. It is label 0, which the layer "spelling" relies on.
constexpr std::string_view padding_token = "<pad>";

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
  LargeVector<std::int32_t>& spelt = examples.columns[1].labels;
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
