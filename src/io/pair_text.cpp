#include "io/pair_text.hpp"

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"

namespace gyre {

TextRule TextRule::of(const Signature& signature, const std::string& side) {
  const TextDetails text = TextDetails::read(signature, side);
  if (!text.unit) fail<InputError>("the model's ", side, " is not text");
  return {*text.unit, text.removed.value_or("")};
}

void TextRule::keep_in(Signature& signature, const std::string& side) const {
  TextDetails{.unit = unit, .removed = removed}.write(signature, side);
}

std::vector<std::string> TextRule::tokens_of(std::string_view text) const {
  std::string kept;
  for_each_token(text, "char", [&](std::string_view character) {
    if (removed.find(character) == std::string::npos) kept += character;
  });
  std::vector<std::string> tokens;
  for_each_token(kept, unit, [&](std::string_view token) {
    if (token != end_of_line_token) tokens.emplace_back(token);
  });
  return tokens;
}

std::int32_t find_in_any_case(const Vocabulary& vocabulary, std::string token) {
  const std::int32_t unknown = vocabulary.find(unknown_token);
  std::int32_t found = vocabulary.find(token);
  for (const auto& [from, to] : {std::pair{'A', 'a'}, std::pair{'a', 'A'}}) {
    if (found != unknown) break;
    for (char& c : token) c = c >= from && c <= from + ('z' - 'a') ? static_cast<char>(c - from + to) : c;
    found = vocabulary.find(token);
  }
  return found;
}

}  // namespace gyre
