#include "data/transcripts.hpp"

#include <algorithm>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "data/words.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

/// Negative, so that it matches no hypothesis, and not `Field::missing_label`, which is padding.
constexpr std::int32_t unknown_label = -2;

}  // namespace

std::optional<std::string> target_unit_option(const Options& options) {
  return options.optional<std::string>(
      "target_unit", "Makes each target a transcript for the loss `ctc`, cut into these.", one_of({"char", "word"}));
}

std::vector<std::string> transcript_tokens(std::string_view text, const std::string& unit) {
  std::vector<std::string> words = words_of(composed(text), /*punctuation=*/false);
  if (unit == "word") return words;
  std::vector<std::string> characters;
  for (const std::string& word : words) {
    if (!characters.empty()) characters.emplace_back(" ");
    for_each_token(word, "char", [&](std::string_view character) { characters.emplace_back(character); });
  }
  return characters;
}

void add_transcript_field(Signature& signature, const std::string& name, const std::string& unit,
                          std::span<const Transcript> transcripts, std::vector<std::string> labels) {
  if (labels.empty()) {
    std::set<std::string> tokens;
    for (const Transcript& transcript : transcripts) tokens.insert(transcript.tokens.begin(), transcript.tokens.end());
    labels.assign(tokens.begin(), tokens.end());
  }
  std::erase(labels, blank_token);
  if (labels.empty()) {
    fail<InputError>(transcripts.front().location, ": the transcript is empty, and so is every other in training");
  }
  labels.emplace(labels.begin(), blank_token);
  signature.targets = {{.name = name, .steps = "target_steps", .ragged = true, .labels = std::move(labels)}};
  TextDetails{.unit = unit}.write(signature, "target");
}

void add_transcripts(Examples& examples, std::span<const Transcript> transcripts, const DataContext& context) {
  Examples::Column& column = examples.columns.back();
  const Vocabulary vocabulary(column.field.labels);
  column.first_steps = {0};
  std::string first;
  std::int64_t affected = 0;
  for (const Transcript& transcript : transcripts) {
    bool known = true;
    for (const std::string& token : transcript.tokens) {
      if (token == blank_token) fail<InputError>(transcript.location, ": a transcript cannot hold ", blank_token);
      const std::int32_t label = vocabulary.find(token);
      column.labels.push_back(label < 0 ? unknown_label : label);
      if (label < 0 && first.empty()) first = message(transcript.location, ": ", in_quotes(token));
      known = known && label >= 0;
    }
    affected += known ? 0 : 1;
    column.first_steps.push_back(std::ssize(column.labels));
    examples.locations.push_back(transcript.location);
  }
  if (affected > 0) {
    context.warn(message(first, " is not among the model's tokens; transcripts with such tokens (", affected,
                         ") add nothing to the loss, but count in the error rates"));
  }
}

}  // namespace gyre
