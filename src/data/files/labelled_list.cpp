#include "data/files/labelled_list.hpp"

#include <algorithm>
#include <map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/text_decoder.hpp"
#include "data/files/text_file.hpp"
#include "data/words.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

constexpr std::size_t absent = std::string_view::npos;
constexpr std::string_view fasttext_mark = "__label__";

/// How a table is laid out.
struct Table {
  char separator = '\t';
  std::size_t first_row = 0;
  std::size_t item = absent;
  std::size_t label = absent;
  std::size_t width = 0;
};

std::vector<std::string> usual_label_names(const ListLayout& layout) {
  if (layout.label_is_text) return {"transcript", "transcription", "text", "sentence", "label", "target"};
  return {"label", "class", "category", "target"};
}

/// A title may stand above the header.
std::optional<Table> table_with_header(std::string_view text, const ListLayout& layout, bool predicts) {
  constexpr std::size_t most_rows_above = 10;
  for (const char separator : {'\t', ',', ';'}) {
    const std::vector<Row> rows = rows_of(text, separator, most_rows_above + 1);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Table table{separator, i + 1, column_in(rows[i], layout.item, layout.usual_item_names),
                        column_in(rows[i], layout.label, usual_label_names(layout)), rows[i].fields.size()};
      const bool names_one = layout.item.number == 0 || (layout.label.number == 0 && table.label != absent);
      if (names_one && table.item != absent && (table.label != absent || (predicts && i == 0))) return table;
    }
  }
  return std::nullopt;
}

Table table_without_header(std::string_view text, const ListLayout& layout) {
  Table table;
  // The separator is the first that cuts most of the lines. Those within a quoted text do not count against the tab.
  const bool tabs_cut_all =
      std::ranges::all_of(rows_of(text, '\t'), [](const Row& row) { return row.fields.size() > 1; });
  const std::vector<std::string_view> lines = lines_of(text);
  std::ptrdiff_t most = tabs_cut_all ? std::ssize(lines) : -1;
  for (const char separator : {'\t', ';', ','}) {
    const std::ptrdiff_t cut = std::ranges::count_if(lines, [&](auto line) { return line.find(separator) != absent; });
    if (cut > most) table.separator = separator;
    most = std::max(most, cut);
  }
  const auto other_than = [](std::size_t number) { return number == 1 ? 1U : 0U; };
  const bool label_first = layout.item.number == 0 && layout.label_first;
  table.label = layout.label.number > 0 ? layout.label.number - 1
                : label_first           ? 0
                                        : other_than(std::max<std::size_t>(layout.item.number, 1));
  table.item = layout.item.number > 0 ? layout.item.number - 1 : other_than(table.label + 1);
  return table;
}

std::vector<Labelled> items_of(const std::vector<Row>& rows, const Table& table, const ListLayout& layout,
                               const std::string& path, bool predicts) {
  // Free text in the last column may hold the separator.
  const std::size_t text = layout.label_is_text ? table.label : table.item;
  std::vector<Labelled> items;
  for (std::size_t i = table.first_row; i < rows.size(); ++i) {
    std::vector<std::string> fields = rows[i].fields;
    const std::string location = message(path, ':', rows[i].line);
    if (fields.size() > table.width && text + 1 != table.width) {
      fail<InputError>(location, ": has ", fields.size(), " fields, not ", table.width,
                       "; put text that holds the separator in quotes");
    }
    for (std::size_t extra = table.width; extra < fields.size(); ++extra) {
      fields[text].append(1, table.separator).append(fields[extra]);
    }
    const auto field = [&](std::size_t column) {
      return column < fields.size() ? std::string(without_margins(fields[column])) : std::string();
    };
    items.push_back({field(table.item), composed(field(table.label)), location});
    if (!predicts && (items.back().label.empty() || items.back().item.empty())) {
      fail<InputError>(location, ": column ", (items.back().label.empty() ? table.label : table.item) + 1,
                       " is empty; each row needs a label and what it labels, with a tab, comma or semicolon between");
    }
  }
  if (items.empty()) fail<InputError>(path, ": holds no examples");
  return items;
}

/// An item from each line, without any fastText label before it.
std::vector<Labelled> items_by_line(std::string_view text, const std::string& path, bool predicts) {
  std::vector<Labelled> items;
  std::int64_t number = 0;
  for (std::string_view line : lines_of(text)) {
    ++number;
    line = without_margins(line);
    if (line.empty()) continue;
    Labelled& item = items.emplace_back(Labelled{.location = message(path, ':', number)});
    if (line.starts_with(fasttext_mark)) {
      const std::size_t end = std::min(line.find_first_of(" \t"), line.size());
      item.label = composed(line.substr(fasttext_mark.size(), end - fasttext_mark.size()));
      line = without_margins(line.substr(end));
    }
    if (!predicts && (item.label.empty() || line.starts_with(fasttext_mark))) {
      fail<InputError>(item.location, ": each line must start with exactly one ", fasttext_mark, "NAME");
    }
    item.item = line;
  }
  return items;
}

}  // namespace

std::vector<std::string> cells_of(std::string_view line, char separator) {
  std::vector<std::string> cells;
  for (const Row& row : rows_of(line, separator)) {
    for (const std::string& field : row.fields) cells.emplace_back(without_margins(field));
  }
  return cells;
}

std::vector<Labelled> read_labelled_list(const std::string& path, const ListLayout& layout, const Warn& warn,
                                         const std::vector<std::string>* predicts) {
  const std::string text = read_encoded_text(path, layout.encoding, warn);
  if (without_margins(text).starts_with(fasttext_mark)) return items_by_line(text, path, predicts != nullptr);
  if (const std::optional<Table> table = table_with_header(text, layout, predicts != nullptr)) {
    return items_of(rows_of(text, table->separator), *table, layout, path, predicts != nullptr);
  }

  Table table = table_without_header(text, layout);
  const std::vector<Row> rows = rows_of(text, table.separator);
  if (rows.empty()) fail<InputError>(path, ": holds no examples");
  const std::size_t narrowest =
      std::ranges::min(rows, {}, [](const Row& row) { return row.fields.size(); }).fields.size();
  const bool numbered = layout.item.number > 0 && layout.label.number > 0;
  table.width = std::max({table.item + 1, table.label + 1, numbered ? narrowest : 0});
  if (predicts != nullptr) {
    const Vocabulary known(*predicts);
    const auto has_label = [&](const Row& row) {
      return row.fields.size() >= table.width &&
             (layout.label_is_text || known.find(without_margins(row.fields[table.label])) >= 0);
    };
    if (2 * std::ranges::count_if(rows, has_label) <= std::ssize(rows)) return items_by_line(text, path, true);
  } else if (!layout.item.name.empty() || !layout.label.name.empty() || (narrowest > 2 && !numbered)) {
    fail<InputError>(path, ':', rows[0].line, ": no header has the columns ",
                     in_quotes(layout.item.name.empty() ? layout.usual_item_names.at(0) : layout.item.name), " and ",
                     in_quotes(layout.label.name.empty() ? usual_label_names(layout)[0] : layout.label.name),
                     "; give their names or numbers in ", in_quotes(layout.item.option), " and ",
                     in_quotes(layout.label.option));
  }
  return items_of(rows, table, layout, path, predicts != nullptr);
}

}  // namespace gyre
