#include "data/files/text_rows.hpp"

#include <algorithm>

#include "data/files/text_file.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

/// Where the field that starts at `at` ends, if it is in quotes as a whole. Other quotes are part of the text.
std::size_t quoted_end(std::string_view text, std::size_t at, char separator, std::string& field) {
  at = text.find_first_not_of(' ', at);
  if (at == std::string_view::npos || text[at] != '"') return std::string_view::npos;
  for (++at; at < text.size(); ++at) {
    if (text.substr(at).starts_with("\"\"")) {
      ++at;
    } else if (text[at] == '"') {
      at = std::min(text.find_first_not_of(' ', at + 1), text.size());
      return at == text.size() || text[at] == separator || text[at] == '\n' ? at : std::string_view::npos;
    }
    field += text[at];
  }
  return std::string_view::npos;
}

/// Files with tabs seldom quote, so there two stray quotes must not join rows. This tells them from a quoted line end.
class TabbedText {
 public:
  explicit TabbedText(std::string_view text) : text_(text) {}

  /// For text in quotes from `begin` to `end`.
  bool is_one_field(std::size_t begin, std::size_t end) {
    const std::string_view quoted = text_.substr(begin, end - begin);
    if (quoted.find('\n') == std::string_view::npos) return true;
    if (quoted.find('\t') != std::string_view::npos) return false;
    const std::ptrdiff_t before = tabs_in_line_at(begin);
    const std::ptrdiff_t after = tabs_in_line_at(end - 1);
    // Two lines that each have all the columns are rows of their own.
    return before + after > 0 && std::min(before, after) < most_tabs();
  }

 private:
  std::ptrdiff_t tabs_in_line_at(std::size_t at) const {
    const std::size_t begin = text_.rfind('\n', at) + 1;
    return std::ranges::count(text_.substr(begin, text_.find('\n', at) - begin), '\t');
  }

  std::ptrdiff_t most_tabs() {
    if (most_tabs_ > 0) return most_tabs_;
    for (const std::string_view line : lines_of(text_))
      most_tabs_ = std::max(most_tabs_, std::ranges::count(line, '\t'));
    return most_tabs_;
  }

  std::string_view text_;
  /// In any line. 0 until it is needed.
  std::ptrdiff_t most_tabs_ = 0;
};

}  // namespace

std::vector<Row> rows_of(std::string_view text, char separator, std::size_t limit) {
  std::vector<Row> rows;
  TabbedText tabbed(text);
  std::int64_t line = 1;
  for (std::size_t at = 0; at < text.size() && rows.size() < limit;) {
    Row row{line, {}};
    const std::size_t start = at;
    do {
      std::string& field = row.fields.emplace_back();
      std::size_t end = quoted_end(text, at, separator, field);
      if (end == std::string_view::npos || (separator == '\t' && !tabbed.is_one_field(at, end))) {
        end = std::min(text.find_first_of(std::string{separator, '\n'}, at), text.size());
        field = text.substr(at, end - at);
      }
      at = end + 1;
    } while (at <= text.size() && text[at - 1] == separator);
    line += std::ranges::count(text.substr(start, at - start), '\n');
    while (!row.fields.empty() && without_margins(row.fields.back()).empty()) row.fields.pop_back();
    if (!row.fields.empty()) rows.push_back(std::move(row));
  }
  return rows;
}

ColumnChoice::ColumnChoice(const Options& options, const std::string& key, std::string_view help) : option(key) {
  const std::optional<Json> value = options.optional<Json>(key, help);
  if (!value) return;
  if (value->is_string() && !value->as_string().empty()) {
    name = lower_case(value->as_string());
  } else if (value->is_integer() && value->as_number() >= 1 && value->as_number() <= 1e6) {
    number = value->as<std::size_t>();
  } else {
    options.fail(key, "must be a column's name, or its number from 1");
  }
}

std::size_t column_in(const Row& header, const ColumnChoice& choice, const std::vector<std::string>& usual) {
  for (const std::string& name : choice.name.empty() ? usual : std::vector{choice.name}) {
    for (std::size_t i = 0; i < header.fields.size(); ++i) {
      if (lower_case(without_margins(header.fields[i])) == name) return choice.number > 0 ? choice.number - 1 : i;
    }
  }
  return choice.number - 1;
}

}  // namespace gyre
