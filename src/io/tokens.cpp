#include "io/tokens.hpp"

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {
namespace {

/// Unicode's White_Space property, which would otherwise take all of ICU's data into an application.
bool is_white_space(std::int32_t c) {
  if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
  return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 ||
         c == 0x202F || c == 0x205F || c == 0x3000;
}

}  // namespace

void for_each_token(std::string_view text, const std::string& unit, const std::function<void(std::string_view)>& take) {
  const bool by_word = unit == "word";
  std::size_t begin = 0;
  for (std::size_t offset = 0; offset < text.size();) {
    const std::size_t before = offset;
    const std::int32_t code_point = next_code_point(text, offset);
    if (by_word && !is_white_space(code_point)) continue;
    const std::size_t end = by_word ? before : offset;
    if (end > begin) take(text.substr(begin, end - begin));
    if (by_word && code_point == '\n') take(end_of_line_token);
    begin = offset;
  }
  if (begin < text.size()) take(text.substr(begin));
}

Vocabulary::Vocabulary(const std::vector<std::string>& labels) {
  for (std::size_t i = 0; i < labels.size(); ++i) positions_.emplace(labels[i], static_cast<std::int32_t>(i));
}

std::int32_t Vocabulary::find(std::string_view token) const {
  auto found = positions_.find(token);
  if (found == positions_.end()) found = positions_.find(unknown_token);
  return found == positions_.end() ? -1 : found->second;
}

std::vector<std::int32_t> Vocabulary::encode(std::string_view text, const std::string& unit,
                                             const std::string& location) const {
  std::vector<std::int32_t> result;
  for_each_token(text, unit, [&](std::string_view token) {
    result.push_back(find(token));
    if (result.back() < 0) fail<InputError>(location, ": ", in_quotes(token), " is not in the model's vocabulary");
  });
  return result;
}

}  // namespace gyre
