#include <algorithm>
#include <set>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/labelled_list.hpp"
#include "data/files/text_decoder.hpp"
#include "data/files/text_file.hpp"
#include "data/readers.hpp"
#include "data/text/column_file.hpp"
#include "data/text/token_inputs.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

struct TaggedSentence {
  Sentence words;
  /// Empty for a word that has none.
  Sentence tags;
  std::string location;
};

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

using Line = ColumnFile::Line;

class TaggedReader : public Reader {
 public:
  explicit TaggedReader(const Options& options)
      : files_(options),
        word_(options, "word_column", "Its number from 1, or its name; by default `form` in CoNLL-U, else the first."),
        tag_(options, "tag_column", "Its number from 1, or its name; by default `upos` in CoNLL-U, else the last."),
        encoding_(encoding_option(options)),
        inputs_(options) {}

  Dataset load(const DataContext& context) const override {
    const auto read_files = [&](const std::vector<std::string>& paths) {
      std::vector<TaggedSentence> all;
      for (const std::string& path : paths) {
        std::ranges::move(sentences_of(ColumnFile(path, encoding_, word_.name, tag_.name, context.warn), path, true),
                          std::back_inserter(all));
      }
      return all;
    };
    const auto split = [&](std::span<const TaggedSentence> all, SplitFiles::Part part, Signature& signature,
                           bool fits) {
      const auto [begin, end] = files_.range(part, all.size(), "sentences");
      const auto sentences = all.subspan(begin, end - begin);
      if (fits) signature = fit(sentences);
      Examples examples = encode(sentences, signature, Purpose::evaluate, context);
      return part == SplitFiles::train ? inputs_.training_split(std::move(examples), context.seed)
                                       : inputs_.split_in_order(std::move(examples));
    };
    return files_.load(context, read_files, split);
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    const ColumnFile file(path, encoding_, word_.name, tag_.name, context.warn);
    std::vector<TaggedSentence> sentences;
    if (purpose == Purpose::evaluate || is_in_columns(file, context.fitted->targets.at(0))) {
      sentences = sentences_of(file, path, purpose == Purpose::evaluate);
    } else {
      for (const std::string_view line : lines_of(file.text)) {
        Sentence words = words_of(line, /*punctuation=*/true);
        if (!words.empty()) sentences.push_back({.words = std::move(words)});
      }
    }
    return inputs_.split_in_order(encode(sentences, *context.fitted, purpose, context));
  }

 private:
  /// Whether a file to predict on has a word on each line, and not a sentence.
  static bool is_in_columns(const ColumnFile& file, const Field& target) {
    if (file.is_conllu || file.is_table) return true;
    const Vocabulary tags(target.labels);
    std::int64_t lines = 0;
    std::int64_t fitting = 0;
    for (const Line& line : file.lines) {
      if (line.fields.empty()) continue;
      if (line.fields.size() != file.width) return false;
      ++lines;
      const bool has_tag = std::ranges::any_of(line.fields, [&](const auto& field) { return tags.find(field) >= 0; });
      fitting += has_tag || line.text.find('\t') != std::string_view::npos ? 1 : 0;
    }
    return file.width == 1 || 2 * fitting > lines;
  }

  static std::size_t position(const ColumnChoice& choice, const Sentence& names, std::size_t fallback,
                              std::size_t width, const std::string& path) {
    const auto named = std::ranges::find(names, choice.name);
    if (choice.name.empty() ? choice.number > width : named == names.end()) {
      fail<InputError>(path, ": has no column for ", in_quotes(choice.option), "; ",
                       choice.name.empty() ? message("there are ", width) : suggestion(choice.name, names));
    }
    if (!choice.name.empty()) return named - names.begin();
    return choice.number > 0 ? choice.number - 1 : fallback;
  }

  std::vector<TaggedSentence> sentences_of(const ColumnFile& file, const std::string& path, bool with_tags) const {
    const Sentence& names = file.names;
    const auto usual = [&](std::string_view name, std::string_view other, std::size_t fallback) -> std::size_t {
      const auto found = std::ranges::find_first_of(names, std::array{name, other});
      return found != names.end() ? found - names.begin() : fallback;
    };
    const std::size_t word =
        file.width == 1 ? 0 : position(word_, names, usual("word", "token", file.is_conllu ? 1 : 0), file.width, path);
    const std::size_t tag =
        with_tags ? position(tag_, names, usual("tag", "label", file.is_conllu ? 3 : file.width - 1), file.width, path)
                  : word;
    if (with_tags && tag == word) {
      fail<InputError>(
          path,
          ": needs a word and its tag on each line, with a tab or a space between them, or a header such as word,tag");
    }

    const std::size_t mark = usual("sentence_id", "sentence #", usual("sentence", "sent_id", file.width));
    return gather_sentences(file, path, word, tag, mark);
  }

  /// A new value in the column `mark`, if the file has it, starts a sentence as an empty line does.
  static std::vector<TaggedSentence> gather_sentences(const ColumnFile& file, const std::string& path, std::size_t word,
                                                      std::size_t tag, std::size_t mark) {
    std::vector<TaggedSentence> sentences;
    std::string_view current;
    bool open = false;
    for (const Line& line : file.lines) {
      const Sentence& fields = line.fields;
      open = open && !fields.empty();
      if (fields.empty()) continue;
      if (fields.size() > file.width || fields.size() < (file.is_table ? std::max(word, tag) + 1 : file.width)) {
        fail<InputError>(path, ':', line.number, ": has ", fields.size(), " columns, not ", file.width,
                         "; each line is one word, and an empty line ends a sentence");
      }
      // Lines such as "3-4" and "5.1" are not words of the sentence.
      if (file.is_conllu && !is_number(fields[0])) continue;
      if (mark < fields.size() && !fields[mark].empty() && std::exchange(current, fields[mark]) != fields[mark])
        open = false;
      if (!open || (file.is_conllu && fields[0] == "1"))
        sentences.push_back({.location = message(path, ':', line.number)});
      open = true;
      sentences.back().words.push_back(fields[word]);
      sentences.back().tags.push_back(fields[tag] == "_" ? "" : fields[tag]);
    }
    if (sentences.empty()) fail<InputError>(path, ": holds no words");
    return sentences;
  }

  static std::vector<Sentence> words_in(std::span<const TaggedSentence> sentences) {
    std::vector<Sentence> words;
    for (const TaggedSentence& sentence : sentences) words.push_back(sentence.words);
    return words;
  }

  Signature fit(std::span<const TaggedSentence> sentences) const {
    std::set<std::string> tags;
    for (const TaggedSentence& sentence : sentences) tags.insert(sentence.tags.begin(), sentence.tags.end());
    tags.erase("");
    if (tags.size() < 2) {
      fail<InputError>(sentences[0].location, ": training has fewer than two different tags; check \"tag_column\"");
    }
    return {.inputs = inputs_.fit(words_in(sentences)),
            .targets = {{.name = "target", .ragged = true, .labels = {tags.begin(), tags.end()}}}};
  }

  Examples encode(std::span<const TaggedSentence> sentences, const Signature& signature, Purpose purpose,
                  const DataContext& context) const {
    Examples examples = inputs_.encode(words_in(sentences), signature, purpose);
    if (purpose == Purpose::predict) return examples;
    const Vocabulary tags(signature.targets.at(0).labels);
    LargeVector<std::int32_t>& numbers = examples.columns.back().labels;
    std::int64_t unknown = 0;
    std::string first;
    for (const TaggedSentence& sentence : sentences) {
      for (const std::string& tag : sentence.tags) {
        numbers.push_back(tag.empty() ? Field::missing_label : tags.find(tag));
        if (numbers.back() < 0 && !tag.empty() && unknown++ == 0)
          first = message(sentence.location, ": the tag ", in_quotes(tag));
      }
    }
    if (unknown > 0) {
      context.warn(message(first, " is not in the training split; ", unknown, " words with such tags are not scored"));
    }
    return examples;
  }

  SplitFiles files_;
  ColumnChoice word_;
  ColumnChoice tag_;
  std::string encoding_;
  TokenInputs inputs_;
};

}  // namespace

std::unique_ptr<Reader> make_tagged_reader(const Options& options) { return std::make_unique<TaggedReader>(options); }

}  // namespace gyre
