#include <algorithm>

#include "core/messages/message.hpp"
#include "data/guess/draft.hpp"

namespace gyre {
namespace {

/// Whether --set would take the text for a number, a list or the like.
bool reads_as_json(const std::string& text) {
  try {
    Json::parse(text);
    return true;
  } catch (const InputError&) {
    return text.starts_with('[') || text.starts_with('{');
  }
}

}  // namespace

std::string as_setting(const std::string& key, const Json& value) {
  const auto is_control = [](unsigned char c) { return c < ' '; };
  const bool is_bare =
      value.is_string() && !reads_as_json(value.as_string()) && std::ranges::none_of(value.as_string(), is_control);
  const std::string setting = message("data.", key, '=', is_bare ? value.as_string() : value.dump());
  const auto is_safe = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           std::string_view("0123456789_-.=%/:").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(setting, is_safe)) return "--set " + setting;
  std::string quoted = "--set '";
  for (const char c : setting) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + '\'';
}

void ask(const std::string& path, const std::string& question, const std::vector<Choice>& choices) {
  constexpr std::size_t most_shown = 16;
  std::string text = message(path, ": ", question, question.find('?') == std::string::npos ? "." : "", " Add one of:");
  for (std::size_t i = 0; i < std::min(choices.size(), most_shown); ++i) {
    text += "\n ";
    for (const std::string& key : choices[i].settings.keys())
      text += ' ' + as_setting(key, choices[i].settings.at(key));
    if (!choices[i].meaning.empty()) text += "    # " + choices[i].meaning;
  }
  if (choices.size() > most_shown) text += message("\n  and ", choices.size() - most_shown, " more");
  throw InputError(text);
}

}  // namespace gyre
