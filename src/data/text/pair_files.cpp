#include "data/text/pair_files.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/text_decoder.hpp"
#include "data/files/text_file.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

constexpr std::size_t absent = std::string_view::npos;

/// A "#" that starts a word is part of it, as in "#hash-mark".
std::string_view without_comment(std::string_view line) {
  if (line.starts_with(";;;") || line == "#" || line.starts_with("# ") || line.starts_with("##")) return {};
  return without_margins(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

/// "word" for "word(2)".
std::string_view without_variant(std::string_view word) {
  if (!word.ends_with(')')) return word;
  const std::size_t open = word.find_last_not_of("0123456789", word.size() - 2);
  return open != absent && open > 0 && open + 2 < word.size() && word[open] == '(' ? word.substr(0, open) : word;
}

std::vector<TextPair> read_dictionary(const std::string& path, std::string_view text, bool with_targets) {
  std::vector<TextPair> pairs;
  std::int64_t number = 0;
  for (const std::string_view whole : lines_of(text)) {
    ++number;
    const std::string_view line = without_comment(without_margins(whole));
    if (line.empty()) continue;
    const std::size_t end = std::min(line.find(line.find('\t') != absent ? '\t' : ' '), line.size());
    pairs.push_back(
        {std::string(without_variant(without_margins(line.substr(0, end)))), {}, message(path, ':', number)});
    if (with_targets) pairs.back().targets.emplace_back(without_margins(line.substr(end)));
  }
  return pairs;
}

/// Sentences hold commas, so only the name of a file makes them separators.
char separator_of(const std::string& path, std::string_view text) {
  const std::string name = lower_case(path);
  if (!name.ends_with(".csv") && !name.ends_with(".csv.gz")) return '\t';
  const auto pairs_by = [&](char separator) {
    constexpr std::size_t sample = 100;
    return std::ranges::count_if(rows_of(text, separator, sample),
                                 [](const Row& row) { return row.fields.size() > 1; });
  };
  return std::ranges::max({'\t', ';', ','}, {}, pairs_by);
}

}  // namespace

PairFiles::PairFiles(const Options& options)
    : options_(options),
      encoding_(encoding_option(options)),
      is_dictionary_(options.get("format", "table",
                                 "Columns between tabs, or commas or semicolons in a `.csv` file; or a word and then "
                                 "its pronunciation, with `word(2)` variants and comments.",
                                 one_of({"table", "dictionary"})) == "dictionary"),
      parallel_(options
                    .optional<std::vector<std::string>>(
                        "parallel",
                        "For sources and targets in files apart, what differs in their paths: `[\".de\", \".en\"]`. "
                        "Later texts name further references, where such files exist.")
                    .value_or(std::vector<std::string>())),
      source_column_(options.section("source", "The model's input."), "column", "Its name, or its number from 1."),
      target_column_(options.section("target", "What the model writes."), "column", "Its name, or its number from 1.") {
  const auto is_bad = [&](const std::string& mark) { return mark.empty() || std::ranges::count(parallel_, mark) > 1; };
  if (options.given("parallel") && (parallel_.size() < 2 || std::ranges::any_of(parallel_, is_bad))) {
    options.fail("parallel", R"(give two texts or more that differ, such as [".de", ".en"])");
  }
  if (is_parallel() && is_dictionary_)
    options.fail("format", "a dictionary is one file; leave this or \"parallel\" out");
  for (const char* side : {"source", "target"}) {
    if (options.section(side, {}).given("column") && (is_parallel() || is_dictionary_)) {
      options.section(side, {}).fail("column", "only a table has columns");
    }
  }
}

std::string PairFiles::text_in(const std::string& path, const Warn& warn) const {
  return composed(read_encoded_text(path, encoding_, warn));
}

std::vector<TextPair> PairFiles::read(const std::string& path, Reader::Purpose purpose, const Warn& warn) const {
  const bool with_targets = purpose == Reader::Purpose::evaluate;
  if (is_dictionary_) return read_dictionary(path, text_in(path, warn), with_targets);
  return is_parallel() ? read_parallel(path, with_targets, warn) : read_table(path, with_targets, warn);
}

bool PairFiles::may_start_with_header(const std::vector<TextPair>& pairs) const {
  const auto is_chosen = [](const ColumnChoice& column) { return column.number > 0 || !column.name.empty(); };
  if (is_dictionary_ || is_parallel() || is_chosen(source_column_) || is_chosen(target_column_)) return false;
  if (pairs.size() < 3 || !pairs[0].location.ends_with(":1")) return false;
  const auto is_name = [](const std::string& text) {
    const auto is_letter = [](unsigned char c) { return c > 127 || c == '_' || std::isalpha(c) != 0; };
    return !text.empty() && std::ranges::all_of(text, is_letter);
  };
  const auto holds_names = [&](const TextPair& pair) { return is_name(pair.source) && is_name(pair.targets.at(0)); };
  return holds_names(pairs[0]) && 10 * (std::ranges::count_if(pairs, holds_names) - 1) < std::ssize(pairs);
}

std::vector<TextPair> PairFiles::read_table(const std::string& path, bool with_targets, const Warn& warn) const {
  const std::string text = text_in(path, warn);
  const char separator = separator_of(path, text);
  const std::vector<Row> rows = rows_of(text, separator);
  // By default the source is the first column and the target the second, unless the other was given that one.
  std::size_t source = target_column_.number == 1 ? 1 : 0;
  if (source_column_.number > 0) source = source_column_.number - 1;
  std::size_t target = source == 1 ? 0 : 1;
  if (target_column_.number > 0) target = target_column_.number - 1;
  std::size_t first = 0;
  // A title may stand above the header.
  constexpr std::size_t most_rows_above = 10;
  for (std::size_t i = 0; i < std::min(rows.size(), most_rows_above + 1) && first == 0; ++i) {
    const std::size_t named_source = column_in(rows[i], source_column_, {"source", "src", "input"});
    const std::size_t named_target = column_in(rows[i], target_column_, {"target", "tgt", "output"});
    const bool names_source = named_source != absent && source_column_.number == 0;
    const bool names_target = named_target != absent && target_column_.number == 0;
    const bool heads_sources = !with_targets && names_source && (separator != '\t' || !source_column_.name.empty());
    if (!heads_sources && (named_source == absent || named_target == absent || !(names_source || names_target)))
      continue;
    first = i + 1;
    source = named_source;
    target = named_target;
  }
  if (first == 0 && with_targets && !(source_column_.name.empty() && target_column_.name.empty())) {
    fail<InputError>(path, ": no header has the columns ",
                     in_quotes(source_column_.name.empty() ? "source" : source_column_.name), " and ",
                     in_quotes(target_column_.name.empty() ? "target" : target_column_.name));
  }
  if (source == target) options_.section("target", {}).fail("column", "this is the source's column too");
  const bool sources_alone = std::ranges::all_of(rows, [](const Row& row) { return row.fields.size() == 1; });
  if (sources_alone && with_targets && !rows.empty()) {
    fail<InputError>(path, ':', rows[0].line,
                     R"(: no line has two columns; put a tab between source and target, or set "format": )"
                     R"("dictionary" for a space, or "parallel" for two files)");
  }
  if (sources_alone) source = 0;

  const std::size_t width = first > 0                                           ? rows[first - 1].fields.size()
                            : source_column_.number + target_column_.number > 0 ? absent
                                                                                : 2;
  std::vector<TextPair> pairs;
  for (const Row& row : std::span(rows).subspan(first)) {
    const auto field = [&](std::size_t column) {
      return column < row.fields.size() ? std::string(without_margins(row.fields[column])) : std::string();
    };
    pairs.push_back({field(source), {}, message(path, ':', row.line)});
    if (with_targets) pairs.back().targets.push_back(field(target));
    if (row.fields.size() <= width) continue;
    fail<InputError>(pairs.back().location, ": has ", row.fields.size(), " columns, not ", width,
                     "; put text that holds the separator in quotes, or choose with source.column and target.column");
  }
  return pairs;
}

std::vector<TextPair> PairFiles::read_parallel(const std::string& path, bool with_targets, const Warn& warn) const {
  const auto lines_in = [&](const std::string& file) {
    const std::string text = text_in(file, warn);
    std::vector<std::string> lines;
    for (const std::string_view line : lines_of(text)) lines.emplace_back(without_margins(line));
    return lines;
  };
  const auto last_filled = [](const std::vector<std::string>& lines) {
    return static_cast<std::size_t>(lines.rend() -
                                    std::find_if_not(lines.rbegin(), lines.rend(), std::mem_fn(&std::string::empty)));
  };
  const std::vector<std::string> sources = lines_in(path);
  std::vector<TextPair> pairs;
  for (const std::string& source : sources) pairs.push_back({source, {}, message(path, ':', pairs.size() + 1)});

  for (std::size_t i = 1; with_targets && i < parallel_.size(); ++i) {
    const std::size_t mark = path.rfind(parallel_[0]);
    if (mark == absent) {
      fail<InputError>(path, ": name the file of the sources, whose path holds ", in_quotes(parallel_[0]));
    }
    const std::string other = std::string(path).replace(mark, parallel_[0].size(), parallel_[i]);
    if (std::error_code unreadable; i > 1 && !std::filesystem::exists(other, unreadable)) continue;
    std::vector<std::string> targets = lines_in(other);
    // Blank lines at the end do not count.
    if (const std::size_t common = std::min(sources.size(), targets.size());
        std::max(last_filled(sources), last_filled(targets)) > common) {
      fail<InputError>(sources.size() > common ? path : other, ':', common + 1, ": this line has no partner; ", path,
                       " has ", sources.size(), " lines and ", other, " has ", targets.size());
    }
    targets.resize(pairs.size());
    for (std::size_t line = 0; line < pairs.size(); ++line) {
      if (i == 1 || !targets[line].empty()) pairs[line].targets.push_back(std::move(targets[line]));
    }
  }
  std::erase_if(pairs, [](const TextPair& pair) {
    return pair.source.empty() && std::ranges::all_of(pair.targets, &std::string::empty);
  });
  return pairs;
}

}  // namespace gyre
