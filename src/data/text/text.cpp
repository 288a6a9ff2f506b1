#include <algorithm>
#include <deque>
#include <optional>
#include <unordered_map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/examples.hpp"
#include "data/files/text_file.hpp"
#include "data/known_form.hpp"
#include "data/readers.hpp"
#include "data/split_files.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

using Ids = std::vector<std::int32_t>;

/// The text cut into equal streams that run side by side. The few tokens that are left over are not used.
class StreamSplit : public Split {
 public:
  StreamSplit(Ids tokens, std::int64_t streams, std::int64_t steps)
      : tokens_(std::move(tokens)), streams_(streams), steps_(steps), length_(std::ssize(tokens_) / streams) {}

  std::int64_t examples() const override { return std::ssize(tokens_); }
  std::int64_t batches() const override { return (length_ - 1 + steps_ - 1) / steps_; }

  Batch batch(std::int64_t /*epoch*/, std::int64_t index) const override {
    if (index < 0 || index >= batches()) fail("there is no batch ", index, " among ", batches());
    const std::int64_t begin = index * steps_;
    const std::int64_t steps = std::min(steps_, length_ - 1 - begin);
    return {{"input", window(begin, steps)}, {"target", window(begin + 1, steps)}};
  }

 private:
  Tensor window(std::int64_t begin, std::int64_t steps) const {
    Tensor result = Tensor::zeros(int32, {steps, streams_});
    std::int32_t* out = result.mutable_values<std::int32_t>().data();
    for (std::int64_t step = begin; step < begin + steps; ++step) {
      for (std::int64_t stream = 0; stream < streams_; ++stream) *out++ = tokens_[stream * length_ + step];
    }
    return result;
  }

  Ids tokens_;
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

  explicit Dictionary(std::string unit) : unit_(std::move(unit)) {}

  /// From here on, lines are respelt for this vocabulary.
  void follow(const std::vector<std::string>& labels) { known_form_.emplace(labels, unit_); }

  Ids read(const std::vector<std::string>& paths) {
    Ids ids;
    for (const std::string& path : paths) {
      files_.push_back(path);
      const std::string text = read_text(path);
      std::int64_t line = 0;
      for (const std::string_view content : lines_of(text)) {
        add(known_form_ ? (*known_form_)(content) : std::string(content), ++line, ids);
        if (unit_ == "word" || content.data() + content.size() < text.data() + text.size()) add("\n", line, ids);
      }
    }
    return ids;
  }

  const std::deque<Entry>& entries() const { return entries_; }
  std::string first_location(std::int32_t id) const {
    return message(files_[entries_[id].file], ':', entries_[id].line);
  }

 private:
  void add(std::string_view text, std::int64_t line, Ids& ids) {
    for_each_token(text, unit_, [&](std::string_view token) {
      auto found = ids_.find(token);
      if (found == ids_.end()) {
        entries_.push_back({std::string(token), files_.size() - 1, line});
        found = ids_.emplace(entries_.back().token, static_cast<std::int32_t>(entries_.size() - 1)).first;
      }
      ids.push_back(found->second);
    });
  }

  std::string unit_;
  std::optional<KnownForm> known_form_;
  std::vector<std::string> files_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string_view, std::int32_t> ids_;
};

/// From the dictionary's numbers to the vocabulary's.
Ids encode(std::span<const std::int32_t> raw, const Dictionary& dictionary, const Vocabulary& vocabulary,
           const DataContext& context) {
  Ids positions;
  for (const Dictionary::Entry& entry : dictionary.entries()) positions.push_back(vocabulary.find(entry.token));
  Ids result;
  result.reserve(raw.size());
  for (const std::int32_t id : raw) {
    if (positions[id] >= 0) result.push_back(positions[id]);
  }
  if (result.size() < raw.size()) {
    const std::int32_t first = *std::ranges::find_if(raw, [&](std::int32_t id) { return positions[id] < 0; });
    context.warn(message(dictionary.first_location(first), ": ", in_quotes(dictionary.entries()[first].token),
                         " is not in the training text; ", raw.size() - result.size(),
                         " such characters are left out"));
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
    Dictionary dictionary(unit_);
    const auto read_files = [&](SplitFiles::Part origin, const Signature& signature, bool /*fits*/) {
      if (origin != SplitFiles::train) dictionary.follow(signature.inputs.at(0).labels);
      return dictionary.read(files_.paths(origin, context));
    };
    const auto split = [&](std::span<const std::int32_t> all, SplitFiles::Part part, Signature& signature, bool fits) {
      const auto [begin, end] = files_.range(part, all.size(), "tokens");
      const std::span<const std::int32_t> raw = all.subspan(begin, end - begin);
      if (fits) signature = fit(raw, dictionary);
      Ids tokens = encode(raw, dictionary, Vocabulary(signature.inputs.at(0).labels), context);
      return part == SplitFiles::train ? training_split(std::move(tokens))
                                       : evaluation_split(std::move(tokens), options_.place(SplitFiles::names[part]));
    };
    return files_.load_parts(context, read_files, split);
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    const Vocabulary vocabulary(context.fitted->inputs.at(0).labels);
    if (purpose == Purpose::evaluate) {
      Dictionary dictionary(unit_);
      dictionary.follow(context.fitted->inputs.at(0).labels);
      const Ids raw = dictionary.read({path});
      return evaluation_split(encode(raw, dictionary, vocabulary, context), path);
    }
    Examples examples(*context.fitted, purpose);
    const KnownForm known_form(context.fitted->inputs.at(0).labels, unit_);
    const std::string text = read_example_lines(path, context.warn);
    for (const std::string_view line : lines_of(text)) {
      const Ids ids = vocabulary.encode(known_form(line), unit_, message(path, ':', examples.size() + 1));
      Ids& all = examples.columns[0].labels;
      all.insert(all.end(), ids.begin(), ids.end());
      examples.end_example(std::ssize(ids));
    }
    return batched(std::move(examples), 1);
  }

 private:
  Signature fit(std::span<const std::int32_t> raw, const Dictionary& dictionary) const {
    std::vector<std::int64_t> counts(dictionary.entries().size());
    for (const std::int32_t id : raw) ++counts[id];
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

  std::shared_ptr<const Split> training_split(Ids tokens) const {
    if (std::ssize(tokens) < 2 * batch_size_) {
      options_.fail("batch_size",
                    message("the training text has ", tokens.size(), " tokens, too few for ", batch_size_, " streams"));
    }
    return std::make_shared<StreamSplit>(std::move(tokens), batch_size_, steps_);
  }

  std::shared_ptr<const Split> evaluation_split(Ids tokens, const std::string& location) const {
    if (tokens.size() < 2)
      fail<InputError>(location, ": the text needs at least two known tokens, and has ", tokens.size());
    // Each stream starts without context, so a short text gets few of them.
    const std::int64_t streams = std::clamp<std::int64_t>(std::ssize(tokens) / (steps_ + 1), 1, batch_size_);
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
