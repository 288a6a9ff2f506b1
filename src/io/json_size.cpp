#include "io/json_size.hpp"

#include "core/messages/message.hpp"

namespace gyre {

Json parse_json_within(const JsonSize& limit, std::string_view text, std::string_view source) {
  JsonSize size{.values = 1, .objects = 0};
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    } else if (text[at] == '/') {
      const std::string_view end = text.substr(at).starts_with("/*") ? "*/" : "\n";
      at = std::min(text.find(end, at + 2), text.size()) + end.size() - 1;
    } else {
      size.values += text[at] == ',' || text[at] == '[' || text[at] == '{' ? 1 : 0;
      size.objects += text[at] == '{' ? 1 : 0;
    }
  }
  if (size.values > limit.values) fail<InputError>(source, ": holds more than the limit of ", limit.values, " values");
  if (size.objects > limit.objects)
    fail<InputError>(source, ": holds more than the limit of ", limit.objects, " objects");
  return Json::parse(text, source);
}

}  // namespace gyre
