#include "data/known_form.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "data/words.hpp"
#include "io/tokens.hpp"

namespace gyre {

KnownForm::KnownForm(const std::vector<std::string>& labels, std::string unit)
    : labels_(labels.begin(), labels.end()), unit_(std::move(unit)) {}

std::string KnownForm::operator()(std::string_view text) const {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  if (is_ascii || find_bad_text(text) != std::string_view::npos || unknown_tokens_in(text) == 0)
    return std::string(text);
  const std::array forms{std::string(text), composed(text), decomposed(text)};
  return std::ranges::min(forms, {}, [&](const std::string& form) { return unknown_tokens_in(form); });
}

std::size_t KnownForm::unknown_tokens_in(std::string_view text) const {
  if (unit_.empty()) return labels_.contains(text) ? 0 : 1;
  std::size_t count = 0;
  for_each_token(text, unit_, [&](std::string_view token) { count += labels_.contains(token) ? 0 : 1; });
  return count;
}

}  // namespace gyre
