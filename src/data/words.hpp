#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

// Text as characters and words.
namespace gyre {

using Sentence = std::vector<std::string>;

/// By Unicode's rules, whatever the locale.
std::string lower_case(std::string_view text);
/// In Unicode's normal form C, so that "é" is one character however it was saved.
std::string composed(std::string_view text);
/// In normal form D.
std::string decomposed(std::string_view text);
std::vector<std::string_view> characters_of(std::string_view word);
std::string_view without_margins(std::string_view text);
/// Cuts at white space. With `punctuation`, each such mark is a word too, unless it stands between two letters or
/// digits.
Sentence words_of(std::string_view text, bool punctuation);

using TokenCounts = std::unordered_map<std::string, std::int64_t>;
/// The commonest first, without the unknown token.
std::vector<std::string> common_tokens(const TokenCounts& counts, std::int64_t min_count);

}  // namespace gyre
