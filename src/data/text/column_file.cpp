#include "data/text/column_file.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "data/files/labelled_list.hpp"
#include "data/files/text_decoder.hpp"
#include "data/files/text_file.hpp"

namespace gyre {
namespace {

using Line = ColumnFile::Line;

bool has_tab(std::string_view text) { return text.find('\t') != std::string_view::npos; }
bool starts_with_hash(const Line& line) { return without_margins(line.text).starts_with('#'); }

Sentence between_tabs(std::string_view line) {
  Sentence fields;
  for (std::size_t at = 0; at <= line.size();) {
    const std::size_t end = std::min(line.find('\t', at), line.size());
    fields.emplace_back(without_margins(line.substr(at, end - at)));
    at = end + 1;
  }
  return fields;
}

/// Cuts at tabs if there are any, so that a word may hold a space, and else at spaces.
Sentence fields_of(std::string_view line) {
  line = without_margins(line);
  return has_tab(line) ? between_tabs(line) : words_of(line, /*punctuation=*/false);
}

Sentence table_fields(const Line& line, char separator) {
  if (separator == ' ') return line.fields;
  if (separator != '\t') return cells_of(line.text, separator);
  // A quotation mark is a word too, so quotes never join fields here.
  Sentence fields = between_tabs(line.text);
  for (std::string& field : fields) {
    if (const Sentence unquoted = cells_of(field, '\t'); !unquoted.empty()) field = unquoted[0];
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  return fields;
}

}  // namespace

ColumnFile::ColumnFile(const std::string& path, const std::string& encoding, const std::string& word,
                       const std::string& tag, const Warn& warn)
    : text(composed(read_encoded_text(path, encoding, warn))) {
  for (const std::string_view line : lines_of(text)) lines.push_back({std::ssize(lines) + 1, line, fields_of(line)});
  std::erase_if(lines, [](const Line& line) { return line.text.starts_with("-DOCSTART-"); });
  const auto first =
      std::ranges::find_if(lines, [](const Line& line) { return !line.fields.empty() && !starts_with_hash(line); });
  if (first == lines.end()) fail<InputError>(path, ": holds no words");
  width = first->fields.size();
  const bool tabs = has_tab(first->text);
  const std::string& id = first->fields[0];
  is_conllu = width == 10 && tabs && (id == "1" || id.starts_with("1-") || id.starts_with("0."));
  if (is_conllu) {
    names = {"id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"};
  } else {
    take_header(first - lines.begin(), word, tag);
  }
  // Outside CoNLL-U, "#" is a word too, so only a line that does not fit the columns is a comment.
  std::erase_if(lines, [&](const Line& line) {
    const bool fits = is_table ? line.fields.size() > 1 && line.fields[0].find(' ') == std::string::npos
                               : line.fields.size() == width && (!tabs || has_tab(line.text));
    return starts_with_hash(line) && (is_conllu || !fits);
  });
}

void ColumnFile::take_header(std::ptrdiff_t first, const std::string& word, const std::string& tag) {
  constexpr std::ptrdiff_t most_lines_above = 10;
  for (std::ptrdiff_t at = first; at < std::ssize(lines) && at <= first + most_lines_above; ++at) {
    for (const char separator : {'\t', ',', ';', ' '}) {
      Sentence header = table_fields(lines[at], separator);
      for (std::string& name : header) name = lower_case(name);
      const auto has = [&](std::string_view name) { return !name.empty() && std::ranges::count(header, name) > 0; };
      const bool has_both = (has(word) || has("word") || has("token")) && (has(tag) || has("tag") || has("label"));
      // Below the first line, it takes more to tell a header from data.
      if (at == first ? !has_both && !has(word) && !has(tag) : !has_both || separator == ' ') continue;
      names = std::move(header);
      width = names.size();
      is_table = separator != ' ';
      lines.erase(lines.begin(), lines.begin() + at + 1);
      for (Line& line : lines) line.fields = table_fields(line, separator);
      return;
    }
  }
}

}  // namespace gyre
