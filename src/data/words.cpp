#include "data/words.hpp"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "core/messages/message.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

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

}  // namespace

std::vector<std::string_view> characters_of(std::string_view word) {
  std::vector<std::string_view> characters;
  for_each_token(word, "char", [&](std::string_view character) { characters.push_back(character); });
  return characters;
}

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

}  // namespace gyre
