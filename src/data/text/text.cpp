#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <unordered_map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/examples.hpp"
#include "data/files/text_file.hpp"
#include "data/known_form.hpp"
#include "data/readers.hpp"
#include "data/row_source.hpp"
#include "data/split_files.hpp"
#include "data/storage/cache.hpp"
#include "data/text/token_ids.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

using Ids = std::vector<std::int32_t>;

/// The text cut into equal streams that run side by side. The few tokens that are left over are not used.
class StreamSplit : public Split, public RowSource {
 public:
  StreamSplit(TokenIds tokens, std::int64_t streams, std::int64_t steps)
      : tokens_(std::move(tokens)), streams_(streams), steps_(steps), length_(tokens_.size() / streams) {}

  std::int64_t examples() const override { return tokens_.size(); }
  std::int64_t batches() const override { return (length_ - 1 + steps_ - 1) / steps_; }
  Batch batch(std::int64_t epoch, std::int64_t index) const override { return all_rows(epoch, index); }

  std::vector<std::int64_t> row_steps(std::int64_t /*epoch*/, std::int64_t index) const override {
    return std::vector(streams_, steps_in(index));
  }

  Batch rows(std::int64_t /*epoch*/, std::int64_t index, const Rows& wanted) const override {
    const std::int64_t steps = steps_in(index);
    const std::int64_t count = wanted.end - wanted.begin;
    Tensor input = Tensor::zeros(int32, {steps, count});
    Tensor target = Tensor::zeros(int32, {steps, count});
    const std::span<std::int32_t> inputs = input.mutable_values<std::int32_t>();
    const std::span<std::int32_t> targets = target.mutable_values<std::int32_t>();
    Ids window(steps + 1);
    for (std::int64_t row = 0; row < count; ++row) {
      tokens_.read((wanted.begin + row) * length_ + index * steps_, window);
      for (std::int64_t step = 0; step < steps; ++step) {
        inputs[step * count + row] = window[step];
        targets[step * count + row] = window[step + 1];
      }
    }
    return {{"input", input}, {"target", target}};
  }

  Steps steps() const override { return {steps_, static_cast<double>(steps_)}; }
  std::uint32_t checksum() const override { return tokens_.checksum(); }

 private:
  std::int64_t steps_in(std::int64_t index) const {
    if (index < 0 || index >= batches()) fail("there is no batch ", index, " among ", batches());
    return std::min(steps_, length_ - 1 - index * steps_);
  }

  TokenIds tokens_;
  std::int64_t streams_;
  std::int64_t steps_;
  std::int64_t length_;
};

/// Numbers each distinct token as it is first met, since the vocabulary is known only once the training part is.
class Dictionary {
 public:
  struct Entry {
    std::string token;
    std::size_t file = 0;
    std::int64_t line = 0;
  };

  explicit Dictionary(std::string unit) : unit_(std::move(unit)), by_word_(unit_ == "word") { ascii_ids_.fill(-1); }

  /// From here on, lines are respelt for this vocabulary.
  void follow(const std::vector<std::string>& labels) { known_form_.emplace(labels, unit_); }

  TokenIds read(const std::vector<std::string>& paths) {
    TokenIds all;
    for (const std::string& path : paths) {
      files_.push_back(path);
      line_ = 1;
      bool within_line = false;
      read_text_pieces(path, [&](std::string_view piece) {
        if (!piece.empty()) within_line = !piece.ends_with('\n');
        all.append(ids_of(piece));
      });
      if (by_word_ && within_line) all.append(ids_of("\n"));
    }
    return all;
  }

  const std::deque<Entry>& entries() const { return entries_; }
  std::string first_location(std::int32_t id) const {
    return message(files_[entries_[id].file], ':', entries_[id].line);
  }

 private:
  Ids ids_of(std::string_view text) {
    Ids ids;
    ids.reserve(text.size());
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      add(known_form_ ? std::string_view((*known_form_)(line)) : line, ids);
      if (line.size() == text.size()) break;
      add("\n", ids);
      ++line_;
      text.remove_prefix(line.size() + 1);
    }
    return ids;
  }

  void add(std::string_view text, Ids& ids) {
    if (by_word_) return for_each_token(text, unit_, [&](std::string_view token) { ids.push_back(id_of(token)); });
    for (std::size_t offset = 0; offset < text.size();) {
      const std::size_t begin = offset;
      if (const auto byte = static_cast<unsigned char>(text[offset]); byte < ascii_ids_.size()) {
        if (ascii_ids_[byte] < 0) ascii_ids_[byte] = id_of(text.substr(begin, 1));
        ids.push_back(ascii_ids_[byte]);
        ++offset;
      } else {
        std::size_t end = offset;
        next_code_point(text, end);
        ids.push_back(id_of(text.substr(begin, end - begin)));
        offset = end;
      }
    }
  }

  std::int32_t id_of(std::string_view token) {
    if (const auto found = ids_.find(token); found != ids_.end()) return found->second;
    entries_.push_back({std::string(token), files_.size() - 1, line_});
    return ids_[entries_.back().token] = static_cast<std::int32_t>(entries_.size() - 1);
  }

  std::string unit_;
  bool by_word_;
  std::optional<KnownForm> known_form_;
  std::vector<std::string> files_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string_view, std::int32_t> ids_;
  /// The same for single characters, with no hashing; -1 until one is met.
  std::array<std::int32_t, 128> ascii_ids_{};
  std::int64_t line_ = 0;
};

/// Some of the tokens that were read, by the dictionary's numbers.
struct RawTokens {
  const TokenIds& all;
  SplitFiles::Range range;

  void for_each_piece(const std::function<void(std::span<std::int32_t>)>& take) const {
    all.for_each_piece(static_cast<std::int64_t>(range.begin), static_cast<std::int64_t>(range.end), take);
  }
};

/// From the dictionary's numbers to the vocabulary's.
TokenIds encode(const RawTokens& raw, const Dictionary& dictionary, const Vocabulary& vocabulary,
                const DataContext& context) {
  Ids positions;
  for (const Dictionary::Entry& entry : dictionary.entries()) positions.push_back(vocabulary.find(entry.token));
  TokenIds result;
  std::int32_t first_unknown = -1;
  raw.for_each_piece([&](std::span<std::int32_t> piece) {
    std::size_t known = 0;
    for (const std::int32_t id : piece) {
      if (const std::int32_t position = positions[id]; position >= 0) {
        piece[known++] = position;
      } else if (first_unknown < 0) {
        first_unknown = id;
      }
    }
    result.append(piece.first(known));
  });
  if (first_unknown >= 0) {
    context.warn(message(dictionary.first_location(first_unknown), ": ",
                         in_quotes(dictionary.entries()[first_unknown].token), " is not in the training text; ",
                         raw.range.end - raw.range.begin - result.size(), " such characters are left out"));
  }
  return result;
}

class TextReader : public Reader {
 public:
  explicit TextReader(const Options& options)
      : options_(options),
        files_(options),
        unit_(options.get("unit", "char", "What a token is. With words, a line end is the token `<eos>`.",
                          one_of({"char", "word"}))),
        steps_(options.get<std::int64_t>(
            "steps", 50, "The tokens of each stream in a batch. State is carried on, but gradients stop there.",
            between(1, 1e7))),
        batch_size_(batch_size_option(options, "The streams that the text is cut into.")),
        min_count_(options.get<std::int64_t>("min_count", 1, "Rarer tokens become `<unk>`.", at_least(1))),
        vocabulary_size_(options.optional<std::int32_t>(
            "vocabulary_size", "Keeps this many tokens at most: the commonest, and `<unk>`.", at_least(2))) {}

  Dataset load(const DataContext& context) const override {
    const CacheKey key(options_, {"steps", "batch_size"}, files_.all_paths(context));
    const auto split = [&](TokenIds tokens, SplitFiles::Part part) {
      return part == SplitFiles::train ? training_split(std::move(tokens))
                                       : evaluation_split(std::move(tokens), options_.place(SplitFiles::names[part]));
    };
    return SplitFiles::dataset_of(cached(key, context, [&](const DataContext& given) { return tokens_of(given); }),
                                  split);
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    const Vocabulary vocabulary(context.fitted->inputs.at(0).labels);
    if (purpose == Purpose::evaluate) {
      Dictionary dictionary(unit_);
      dictionary.follow(context.fitted->inputs.at(0).labels);
      const TokenIds raw = dictionary.read({path});
      return evaluation_split(encode({raw, {0, static_cast<std::size_t>(raw.size())}}, dictionary, vocabulary, context),
                              path);
    }
    Examples examples(*context.fitted, purpose);
    const KnownForm known_form(context.fitted->inputs.at(0).labels, unit_);
    const std::string text = read_example_lines(path, context.warn);
    for (const std::string_view line : lines_of(text)) {
      const Ids ids = vocabulary.encode(known_form(line), unit_, message(path, ':', examples.size() + 1));
      examples.columns[0].labels.append(ids);
      examples.end_example(std::ssize(ids));
    }
    return batched(std::move(examples), 1);
  }

 private:
  EncodedParts<TokenIds> tokens_of(const DataContext& context) const {
    Dictionary dictionary(unit_);
    const auto read_files = [&](SplitFiles::Part origin, const Signature& signature, bool /*fits*/) {
      if (origin != SplitFiles::train) dictionary.follow(signature.inputs.at(0).labels);
      return dictionary.read(files_.paths(origin, context));
    };
    const auto encode_part = [&](const TokenIds& all, SplitFiles::Part part, Signature& signature, bool fits) {
      const RawTokens raw{all, files_.range(part, all.size(), "tokens")};
      if (fits) signature = fit(raw, dictionary);
      return encode(raw, dictionary, Vocabulary(signature.inputs.at(0).labels), context);
    };
    return files_.encode_parts(context, read_files, encode_part);
  }

  Signature fit(const RawTokens& raw, const Dictionary& dictionary) const {
    std::vector<std::int64_t> counts(dictionary.entries().size());
    raw.for_each_piece([&](std::span<const std::int32_t> piece) {
      for (const std::int32_t id : piece) ++counts[id];
    });
    bool needs_unknown = unit_ == "word";
    std::vector<std::pair<std::int64_t, std::string_view>> ranked;
    for (std::size_t id = 0; id < counts.size(); ++id) {
      const std::string& token = dictionary.entries()[id].token;
      if (counts[id] >= min_count_ && token != unknown_token) ranked.emplace_back(-counts[id], token);
      needs_unknown = needs_unknown || (counts[id] > 0 && counts[id] < min_count_);
    }
    if (vocabulary_size_ && std::ssize(ranked) + (needs_unknown ? 1 : 0) > *vocabulary_size_) {
      std::ranges::sort(ranked);
      ranked.resize(*vocabulary_size_ - 1);
      needs_unknown = true;
    }
    if (ranked.empty()) options_.fail("min_count", "no token is that common");
    std::vector<std::string> labels;
    for (const auto& [count, token] : ranked) labels.emplace_back(token);
    if (needs_unknown) labels.emplace_back(unknown_token);
    std::ranges::sort(labels);
    return {.inputs = {{.name = "input", .labels = labels}},
            .targets = {{.name = "target", .labels = labels}},
            .carry_state = true,
            .text_unit = unit_};
  }

  std::shared_ptr<const Split> training_split(TokenIds tokens) const {
    if (tokens.size() < 2 * batch_size_) {
      options_.fail("batch_size",
                    message("the training text has ", tokens.size(), " tokens, too few for ", batch_size_, " streams"));
    }
    return std::make_shared<StreamSplit>(std::move(tokens), batch_size_, steps_);
  }

  std::shared_ptr<const Split> evaluation_split(TokenIds tokens, const std::string& location) const {
    if (tokens.size() < 2)
      fail<InputError>(location, ": the text needs at least two known tokens, and has ", tokens.size());
    // Each stream starts without context, so a short text gets few of them.
    const std::int64_t streams = std::clamp<std::int64_t>(tokens.size() / (steps_ + 1), 1, batch_size_);
    return std::make_shared<StreamSplit>(std::move(tokens), streams, steps_);
  }

  Options options_;
  SplitFiles files_;
  std::string unit_;
  std::int64_t steps_;
  std::int64_t batch_size_;
  std::int64_t min_count_;
  std::optional<std::int32_t> vocabulary_size_;
};

}  // namespace

std::unique_ptr<Reader> make_text_reader(const Options& options) { return std::make_unique<TextReader>(options); }

}  // namespace gyre
