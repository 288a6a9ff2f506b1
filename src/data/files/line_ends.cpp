#include "data/files/line_ends.hpp"

#include <algorithm>
#include <cstdint>

#include "core/messages/message.hpp"

namespace gyre {

void unify_line_ends(std::string& text) {
  std::size_t end = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[end++] = text[i];
    } else if (text[i + 1] != '\n') {
      text[end++] = '\n';
    }
  }
  text.resize(end);
}

void unify_line_ends_of_examples(std::string& text, const std::string& path, const Warn& warn) {
  if (text.find('\r') == std::string::npos) return;
  // All CRs before an LF go, since a file that was converted twice has CR CR LF.
  std::size_t end = 0;
  for (const char c : text) {
    while (c == '\n' && end > 0 && text[end - 1] == '\r') --end;
    text[end++] = c;
  }
  text.resize(end);
  const std::ptrdiff_t returns = std::ranges::count(text, '\r');
  if (returns == 0) return;
  const bool are_line_ends = returns > std::ranges::count(text, '\n');
  if (!are_line_ends) {
    const std::int64_t line = 1 + std::count(text.begin(), std::ranges::find(text, '\r'), '\n');
    warn(message(path, ':', line, ": a carriage return (CR) within a line is read as a space (", returns,
                 " in all); if it should end the line, replace it with LF"));
  }
  std::ranges::replace(text, '\r', are_line_ends ? '\n' : ' ');
}

}  // namespace gyre
