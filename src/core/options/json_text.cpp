// Parsing and printing: the only source that includes nlohmann/json.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/messages/message.hpp"
#include "gyre/core/json.hpp"

namespace gyre {
namespace {

class Builder {
 public:
  Builder(std::string_view text, std::string_view source) : text_(text), source_(source) {}

  Json take() { return std::move(result_); }

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    return std::in_range<std::int64_t>(value) ? add(value) : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) { return open(Json::array()); }
  bool key(std::string& key) {
    open_.back().key = std::move(key);
    return true;
  }
  bool end_array() {
    Json closed = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(closed));
  }
  bool end_object() {
    std::vector<std::string_view> keys(open_.back().value.keys().begin(), open_.back().value.keys().end());
    std::ranges::sort(keys);
    if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end()) {
      open_.back().key = *twice;
      fail<InputError>(source_, ": ", path(), ": duplicate key; keep one of them");
    }
    return end_array();
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const nlohmann::json::exception& error) const {
    const std::string_view before = text_.substr(0, position == 0 ? 0 : position - 1);
    const std::size_t column = before.size() - (before.rfind('\n') + 1) + 1;
    const std::string line =
        text_.find('\n') == std::string_view::npos ? "" : message("line ", std::ranges::count(before, '\n') + 1, ", ");
    fail<InputError>(source_, ": ", line, "column ", column, ": ", cause(before, error.what()));
  }

 private:
  struct Open {
    Json value;
    std::string key;
  };

  std::string cause(std::string_view before, std::string_view library_text) const {
    const std::string_view rest = text_.substr(before.size());
    const std::size_t previous = before.find_last_not_of(" \t\r\n");
    if ((rest.starts_with('}') || rest.starts_with(']')) && previous != std::string_view::npos &&
        before[previous] == ',') {
      return message("remove the comma before this ", rest[0]);
    }
    if (rest.starts_with('\'') || rest.starts_with("“")) return "JSON's strings are in straight double quotes";
    if (rest.starts_with("NaN") || rest.starts_with("Infinity"))
      return "JSON has no NaN or Infinity; a missing value is null";
    if (rest.starts_with("True") || rest.starts_with("False") || rest.starts_with("None"))
      return "write true, false or null";
    const std::size_t dash = library_text.find(" - ");
    const std::string_view text =
        library_text.substr(dash == std::string_view::npos ? library_text.find(' ') + 1 : dash + 3);
    return message("not valid JSON: ", text.substr(0, 200));
  }

  std::string path() const {
    std::string result;
    for (const Open& level : open_) {
      result += level.value.is_array() ? message('[', level.value.items().size(), ']')
                                       : message(result.empty() ? "" : ".", level.key);
    }
    return result;
  }

  bool open(Json value) {
    if (open_.size() == Json::max_depth)
      fail<InputError>(source_, ": nested more than ", Json::max_depth, " levels deep");
    open_.push_back({std::move(value), {}});
    return true;
  }

  bool add(Json value) {
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (open_.back().value.is_array()) {
      open_.back().value.push_back(std::move(value));
    } else {
      open_.back().value.append(std::move(open_.back().key), std::move(value));
    }
    return true;
  }

  std::string_view text_;
  std::string_view source_;
  std::vector<Open> open_;
  Json result_;
};

std::string quoted_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string real_text(double value) {
  if (!std::isfinite(value)) return "null";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

/// `write_item` writes each value of a list or an object; `gap` comes before all but the first, which `start` precedes.
template <class WriteItem>
void write_items(const Json& json, std::string_view start, std::string_view gap, std::string_view end, std::string& out,
                 const WriteItem& write_item) {
  out += json.is_array() ? '[' : '{';
  for (std::size_t i = 0; i < json.items().size(); ++i) {
    out += i == 0 ? start : gap;
    if (json.is_object()) out += quoted_string(json.keys()[i]) + ": ";
    write_item(json.items()[i]);
  }
  out += end;
  out += json.is_array() ? ']' : '}';
}

void write_line(const Json& json, std::string& out) {
  switch (json.kind()) {
    case Json::Kind::null:
      out += "null";
      break;
    case Json::Kind::boolean:
      out += json.as_bool() ? "true" : "false";
      break;
    case Json::Kind::integer:
      out += std::to_string(json.as_integer());
      break;
    case Json::Kind::real:
      out += real_text(json.as_number());
      break;
    case Json::Kind::string:
      out += quoted_string(json.as_string());
      break;
    default:
      write_items(json, "", ", ", "", out, [&](const Json& item) { write_line(item, out); });
  }
}

void write_indented(const Json& json, std::size_t indent, std::string& out) {
  constexpr std::size_t longest_line = 100;
  const std::string line = json.dump();
  if ((!json.is_array() && !json.is_object()) || json.items().empty() || indent + line.size() <= longest_line) {
    out += line;
    return;
  }
  const std::string margin = "\n" + std::string(indent, ' ');
  write_items(json, margin + "  ", "," + margin + "  ", margin, out,
              [&](const Json& item) { write_indented(item, indent + 2, out); });
}

}  // namespace

Json Json::parse(std::string_view text, std::string_view source) {
  Builder builder(text, source);
  // The parser takes a zero byte for the end of the text, and would ignore the rest.
  if (text.find('\0') != std::string_view::npos) {
    fail<InputError>(source, ": holds a zero byte, so it is not UTF-8 text; save it as UTF-8");
  }
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder, nlohmann::json::input_format_t::json, true, true);
  return builder.take();
}

std::string Json::dump() const {
  std::string out;
  write_line(*this, out);
  return out;
}

std::string Json::pretty() const {
  std::string out;
  write_indented(*this, 0, out);
  return out;
}

}  // namespace gyre
