// Guesses the type of a data file.
#include "data/guess/draft.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "core/messages/message.hpp"
#include "data/audio/sound.hpp"
#include "data/files/line_ends.hpp"
#include "data/files/text_file.hpp"
#include "data/guess/survey.hpp"
#include "data/table/cells.hpp"
#include "data/table/row_parser.hpp"
#include "data/words.hpp"
#include "io/gzip_file.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t sample_bytes = 1 << 18;
const Choice as_prose{{{"type", "text"}}, "it is prose, for a language model"};
const Draft::Entry spelt_targets{"target_unit", "char", R"(transcripts are spelt out; or "word")"};

std::string extension_of(const std::string& path) {
  const fs::path name = ascii_lower_case(fs::path(path).filename().string());
  return (name.extension() == ".gz" ? name.stem() : name).extension().string();
}

bool names_table(const std::string& path) { return extension_of(path) == ".csv" || extension_of(path) == ".tsv"; }

/// Whole lines from the start of a file.
std::string sample_of(const std::string& path) {
  std::string sample;
  read_pieces(path, [&](std::string_view piece) {
    if (sample.size() < sample_bytes) sample += piece;
  });
  if (sample.size() >= sample_bytes) sample.resize(std::min(sample.rfind('\n'), sample.size()));
  if (constexpr std::string_view mark = "\uFEFF"; sample.starts_with(mark)) sample.erase(0, mark.size());
  unify_line_ends_of_examples(sample, path, ignore_warning);
  return sample;
}

/// Whether there is a word on each line, with one of few tags last, and empty lines part the sentences.
bool looks_tagged(const std::string& sample) {
  std::set<std::size_t> widths;
  std::set<std::string> tags;
  std::size_t words = 0;
  for (const std::string_view line : lines_of(sample)) {
    const Sentence fields = words_of(line, /*punctuation=*/false);
    if (fields.empty() || line.starts_with('#') || line.starts_with("-DOCSTART-")) continue;
    if (fields[0] == "1" && std::ranges::count(line, '\t') == 9 && !parse_number(fields[3]) &&
        sample.find("\t_\t") != std::string::npos)
      return true;
    if (fields.size() < 2 || parse_number(fields.back())) return false;
    widths.insert(fields.size());
    tags.insert(fields.back());
    ++words;
  }
  return widths.size() == 1 && 2 * tags.size() <= words && sample.find("\n\n") < sample.size() - 2;
}

/// The type, if the name or the first lines settle it.
std::string evident_type(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".npy" || extension == ".npz") return "numpy";
  if (extension == ".ts") return "ts";
  if (extension == ".tsf") return "csv";
  if (extension == ".dict") return "sequence_pairs";
  const std::string sample = sample_of(path);
  const std::string_view text = without_margins(sample);
  if (sample.starts_with(std::string_view("\0\0\x08", 3))) return "idx";
  if (extension == ".jsonl" || extension == ".ndjson" || text.starts_with("{\"")) return "jsonl";
  if (text.starts_with("__label__")) return "lines";
  const std::string lowered = '\n' + ascii_lower_case(sample);
  const auto has_line = [&](const char* start) { return lowered.find(message('\n', start)) != std::string::npos; };
  if (has_line("@problemname") && has_line("@data")) return "ts";
  if (extension == ".arff" || (has_line("@relation") && has_line("@attribute"))) {
    ask(path,
        "this is ARFF, which Gyre does not read; use the data set's .ts or .tsv files. A file of the Monash "
        "archive must be named .tsf",
        {as_prose});
  }
  if (extension == ".json") ask(path, "this is JSON; save it as a table, or as JSON Lines", {as_prose});
  if (extension.starts_with(".conll") || (extension != ".csv" && looks_tagged(sample))) return "tagged";
  return {};
}

/// Whether it is a list of texts or sound files with their labels, which `draft` then describes.
bool draft_list(const TableSurvey& survey, Draft& draft) {
  const auto& columns = survey.columns;
  const auto is_sound = [&](const ColumnSurvey& column) { return column.sounds == survey.rows(); };
  if (std::ranges::any_of(columns, is_sound)) {
    draft.set({"type", "audio", "learns from sound files"});
    const auto is_transcript = [](const ColumnSurvey& column) {
      return column.is_named({"transcript", "text", "sentence"});
    };
    if (std::ranges::any_of(columns, is_transcript)) draft.set(spelt_targets);
    return true;
  }
  const auto text = std::ranges::find_if(columns, [&](const ColumnSurvey& column) {
    return column.numbers + column.dates < column.present / 2 &&
           (column.is_named({"text", "sentence"}) || column.spaces >= 2 * survey.rows());
  });
  const auto is_class = [&](const ColumnSurvey& column) {
    return &column != std::to_address(text) && column.different > 1 && 2 * column.different <= survey.rows() &&
           column.different <= 200;
  };
  auto label = std::ranges::find_if(columns, [](const ColumnSurvey& column) { return column.is_named({"label"}); });
  if (label == columns.end()) label = std::ranges::find_if(columns, is_class);
  const auto is_amount = [](const ColumnSurvey& column) {
    return column.whole_numbers < column.numbers && column.is_numeric();
  };
  if (text == columns.end() || label == columns.end() || std::ranges::any_of(columns, is_amount)) return false;
  draft.set({"type", "lines", "classifies texts"});
  // A first row of data, taken for a header, has a label that other rows have too.
  const bool has_header =
      survey.has_header && std::ranges::count(label->cells, std::hash<std::string>()(label->name)) == 0;
  draft.set({"text_column", has_header ? Json(text->name) : Json(1 + (text - columns.begin())), ""});
  draft.set({"label_column", has_header ? Json(label->name) : Json(1 + (label - columns.begin())), ""});
  return true;
}

/// Whether there are two columns of text, neither of them classes, which `draft` then describes.
bool draft_pairs(const TableSurvey& survey, Draft& draft) {
  const auto is_varied_text = [&](const ColumnSurvey& column) {
    return 2 * (column.numbers + column.dates + column.clock_times + column.sounds) < column.present &&
           2 * column.different > survey.rows();
  };
  if (survey.columns.size() != 2 || !std::ranges::all_of(survey.columns, is_varied_text)) return false;
  draft.set({"type", "sequence_pairs", "learns to write the second column from the first"});
  for (const std::size_t side : {0, 1}) {
    const char* unit = 2 * survey.columns[side].spaces < survey.rows() ? "char" : "word";
    draft.set({side == 0 ? "source" : "target", Json{{"unit", unit}}, ""});
  }
  return true;
}

/// How many tabs nearly all lines have between their texts; 0 if they do not agree.
std::size_t usual_tabs(const std::vector<std::string_view>& lines) {
  std::map<std::size_t, std::size_t> counts;
  for (const std::string_view line : lines) ++counts[std::ranges::count(trimmed(line), '\t')];
  for (const auto& [tabs, count] : counts) {
    if (10 * count >= 9 * lines.size()) return tabs;
  }
  return 0;
}

/// Another file whose name differs only in the code of its language, as train.de does from train.en. Empty if none.
std::string other_language(const fs::path& path) {
  const auto is_language = [](const fs::path& file) {
    const std::string code = file.extension().string();
    return code.size() == 3 && code.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1) == std::string::npos &&
           code != ".gz" && code != ".md";
  };
  const auto unpacked = [](const fs::path& file) { return file.extension() == ".gz" ? file.stem() : file.filename(); };
  std::set<std::string> codes;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(path.parent_path(), unreadable)) {
    const fs::path name = unpacked(entry.path());
    if (is_language(name) && name.stem() == unpacked(path).stem()) codes.insert(name.extension().string());
  }
  return codes.erase(unpacked(path).extension().string()) > 0 && !codes.empty() ? *codes.begin() : "";
}

/// Asks about a file that is not plainly prose. `fault` is why it is no table, if it is none.
void require_prose(const std::string& path, const std::string& fault) {
  const std::string sample = sample_of(path);
  std::vector<std::string_view> lines = lines_of(sample);
  std::erase_if(lines, [](std::string_view line) { return trimmed(line).empty(); });
  const auto count = [&](std::string_view some) {
    return std::ranges::count_if(ascii_lower_case(sample),
                                 [&](char c) { return some.find(c) != std::string_view::npos; });
  };
  if (count("0123456789") > count("abcdefghijklmnopqrstuvwxyz") && 4 * count("0123456789") > std::ssize(sample)) {
    ask(path, "this holds mostly numbers, but does not read as a table" + (fault.empty() ? "" : ": " + fault),
        {{{{"type", "csv"}, {"skip_rows", "COUNT"}}, "a table follows so many lines"}, as_prose});
  }
  if (const std::size_t tabs = usual_tabs(lines); tabs > 0) {
    const Choice pairs{{{"type", "sequence_pairs"}, {"source.column", 1}, {"target.column", 2}},
                       "learns to write the second from the first"};
    const Choice labelled{{{"type", "lines"}, {"text_column", 2}, {"label_column", 1}},
                          "the first is the second's class"};
    // In a file that reads as a table, classes would have been found.
    ask(path, message("the lines have ", tabs + 1, " columns of text"),
        fault.empty() ? std::vector{pairs, as_prose} : std::vector{pairs, labelled, as_prose});
  }
  if (const std::string other = other_language(path); !other.empty()) {
    const Choice parallel{{{"type", "sequence_pairs"}, {"parallel", std::vector{extension_of(path), other}}},
                          "learns to write its lines from these"};
    ask(path, message("a file that ends in ", other, " lies beside it"), {parallel, as_prose});
  }
}

/// As in the UCR archive: no header, and a class before each series.
bool looks_like_series(const TableSurvey& survey) {
  const ColumnSurvey& first = survey.columns[0];
  const auto counts_steps = [&](const ColumnSurvey& column) {
    return &column != &first && column.is_whole() && 2 * column.increments > survey.rows();
  };
  return !survey.has_header && survey.columns.size() > 8 && first.whole_numbers == survey.rows() &&
         2 * first.different <= survey.rows() && std::ranges::none_of(survey.columns, counts_steps);
}

void draft_by_columns(const std::string& path, const Json& given, bool must_be_table, Draft& draft) {
  if (draft_wide_table(path, given, draft)) return;
  std::optional<TableSurvey> survey;
  std::string fault;
  try {
    survey.emplace(path, given);
  } catch (const InputError& error) {
    // Its rows differ in width, as those of prose do, or of texts that are not quoted.
    if (must_be_table) throw;
    fault = error.what();
  }
  const bool is_delimited = survey && survey->columns.size() > 1 && survey->delimiter != RowParser::white_space;
  if (survey && given.find("type") == nullptr) {
    const bool may_be_list = survey->delimiter != RowParser::white_space;
    if (may_be_list && draft_list(*survey, draft)) return;
    if ((names_table(path) || survey->delimiter == '\t') && may_be_list && draft_pairs(*survey, draft)) return;
    if (looks_like_series(*survey)) return draft.set({"type", "ts", ""});
  }
  const auto holds_values = [](const ColumnSurvey& column) { return column.is_mostly(column.numbers + column.dates); };
  const bool has_values = survey && std::ranges::any_of(survey->columns, holds_values);
  constexpr std::size_t rows_of_no_accident = 10;
  const bool is_table = has_values || must_be_table || (is_delimited && survey->rows() >= rows_of_no_accident);
  if (!is_table || (!has_values && given.find("type") == nullptr && survey->delimiter == '\t'))
    require_prose(path, fault);
  if (is_table) {
    draft.set({"type", "csv", ""});
    return draft_table(*survey, given, /*several_files=*/false, draft);
  }
  draft.set({"type", "text", "learns to predict the next token"});
}

void draft_file(const std::string& path, const Json& given, Draft& draft) {
  const Json* chosen = given.find("type");
  const std::string type = chosen != nullptr ? chosen->as_string() : evident_type(path);
  if (type == "sequence_pairs" && extension_of(path) == ".dict") {
    draft.set({"format", "dictionary", "a word, and then its pronunciation"});
    draft.set({"source", Json{{"unit", "char"}}, ""});
    draft.set({"split", Json{{"valid", 0.1}, {"every", 10}}, "every tenth word is held out"});
  }
  if (!type.empty() && type != "csv") return draft.set({"type", type, ""});
  draft_by_columns(path, given, type == "csv" || names_table(path) || given.find("delimiter") != nullptr, draft);
}

/// A glob for each depth and each spelling of an extension, or a list of them if there are several.
Json globs_for(const std::vector<fs::path>& files, const fs::path& folder) {
  std::set<std::string> globs;
  for (const fs::path& file : files) {
    const fs::path within = file.lexically_relative(folder);
    fs::path glob = folder;
    for (auto steps = std::distance(within.begin(), within.end()); steps > 0; --steps) glob /= "*";
    globs.insert(glob.string() + file.extension().string());
  }
  return globs.size() == 1 ? Json(*globs.begin()) : Json(std::vector(globs.begin(), globs.end()));
}

void draft_folder(const fs::path& folder, Json given, Draft& draft) {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder); entry != end(entry); ++entry) {
    // A glob passes over what is hidden.
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
  const bool of_sounds = std::ranges::any_of(files, [](const fs::path& file) { return names_sound(file.string()); });
  std::erase_if(files, [&](const fs::path& file) {
    return of_sounds ? !names_sound(file.string()) : !names_table(file.string());
  });
  if (files.empty()) fail<InputError>(folder.string(), ": holds no sound files, .csv or .tsv; name one data file");
  std::ranges::sort(files);
  const bool by_folder = files.front().parent_path() != files.back().parent_path();
  draft.set({"type", of_sounds ? "audio" : "csv", ""});
  if (by_folder && given.find("targets") == nullptr && given.find("label") == nullptr) {
    given["label"] = "folder";
    if (!of_sounds) draft.set({"label", "folder", "a file's class is the name of its folder"});
  }
  if (!of_sounds && draft_wide_table(files[0].string(), given, draft)) return;
  if (!of_sounds) return draft_table(TableSurvey(files[0].string(), given), given, files.size() > 1, draft);
  const Json globs = globs_for(files, folder);
  draft.set({"train", globs, by_folder ? "a file's class is the name of its folder" : ""});
  if (fs::exists(transcript_beside(files[0].string()))) {
    draft.set({"train", globs, ""});
    draft.set({"label", "text_file", "a sound's transcript lies beside it"});
    draft.set(spelt_targets);
  } else if (!by_folder) {
    draft.set({"label", "{label}_*", "where a file's name has its class"});
  }
}

void add_usual_options(Draft& draft) {
  const std::string type = draft.entries.at(0).value.as_string();
  if (type == "text") {
    draft.set({"unit", "char", R"(or "word")"});
    draft.set({"steps", 50, "the tokens that a gradient flows back through"});
    draft.set({"batch_size", 32, ""});
    draft.fallbacks.push_back({"batch_size", 1, "the text is short"});
  }
  if (type == "lines" || type == "tagged") draft.set({"lowercase", true, ""});
  if (type == "tagged") draft.set({"characters", 12, "spelling helps with words that training never saw"});
  if (type == "idx") draft.set({"unit", "row", R"(what a step is; or "pixel")"});
  if (type == "ts" || type == "numpy")
    draft.fallbacks.push_back(
        {"missing", "previous", R"(a missing input takes the value before it; or "mean" or "drop")"});
  if (draft.to_json().find("split") == nullptr)
    draft.set({"split", Json{{"valid", 0.1}}, "held out, to choose the best weights"});
  draft.fallbacks.push_back({"split", Json(), "there is too little data to hold any out"});
}

}  // namespace

void Draft::set(const Entry& entry) {
  const auto found = std::ranges::find(entries, entry.key, &Entry::key);
  if (found == entries.end()) {
    if (!entry.value.is_null()) entries.push_back(entry);
  } else if (entry.value.is_null()) {
    entries.erase(found);
  } else {
    *found = entry;
  }
}

Json Draft::to_json() const {
  Json object = Json::object();
  for (const Entry& entry : entries) object[entry.key] = entry.value;
  return object;
}

Draft draft_data(const std::string& path, const std::string& target, const Json& given) {
  Draft draft{.entries = {{"type", "audio_pair", ""}, {"train", path, ""}}};
  if (!target.empty()) {
    draft.set(
        {"train", Json::array({Json{{"input", path}, {"target", target}}}), R"(add pairs, with "controls" for knobs)"});
    draft.set({"steps", 200, "the samples that a gradient flows back through"});
    draft.set({"batch_size", 16, ""});
  } else if (fs::is_directory(path)) {
    draft_folder(path, given, draft);
  } else if (names_sound(path)) {
    fail<InputError>(
        path, ": to classify sounds, name their folder; to model an amplifier, name the recording of its output too");
  } else {
    draft_file(path, given, draft);
  }
  add_usual_options(draft);
  // With validation files, nothing need be cut from the training files.
  if (given.find("valid") != nullptr) draft.set({"split", Json(), ""});
  for (const std::string& key : given.keys()) {
    draft.set({key, given.at(key), ""});
    std::erase_if(draft.fallbacks, [&](const Draft::Entry& entry) { return entry.key == key; });
  }
  return draft;
}

}  // namespace gyre
