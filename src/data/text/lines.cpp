#include <algorithm>

#include "data/files/labelled_list.hpp"
#include "data/files/text_decoder.hpp"
#include "data/readers.hpp"
#include "data/text/token_inputs.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

class LinesReader : public Reader {
 public:
  explicit LinesReader(const Options& options)
      : files_(options),
        layout_{{options, "text_column", "Its name, or its number from 1; by default `text`, or the second of two."},
                {options, "label_column", "Its name, or its number from 1; by default `label`, or the first of two."},
                {"text", "sentence"},
                encoding_option(options)},
        by_word_(options.get("unit", "word", "What a token is.", one_of({"word", "char"})) == "word"),
        max_steps_(options.optional<std::int32_t>(
            "max_steps", "Keeps only so many tokens of each text, from its start.", at_least(1))),
        inputs_(options) {
    if (!by_word_ && inputs_.spells()) options.fail("characters", R"(spells words, so it needs "unit": "word")");
  }

  Dataset load(const DataContext& context) const override {
    const auto read_files = [&](const std::vector<std::string>& paths) {
      std::vector<Labelled> all;
      for (const std::string& path : paths)
        std::ranges::move(read_labelled_list(path, layout_, context.warn), std::back_inserter(all));
      return all;
    };
    const auto split = [&](const std::vector<Labelled>& all, SplitFiles::Part part, Signature& signature, bool fits) {
      const std::vector<Labelled> items = share_of_each_class(all, files_, part);
      const std::vector<Sentence> sentences = tokens_of(items);
      if (fits) signature = {.inputs = inputs_.fit(sentences), .targets = {class_field(items, context)}};
      Examples examples = encode(items, sentences, signature, Purpose::evaluate);
      return part == SplitFiles::train ? inputs_.training_split(std::move(examples), context.seed)
                                       : inputs_.split_in_order(std::move(examples));
    };
    return files_.load(context, read_files, split);
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    const std::vector<Labelled> items = read_labelled_list(
        path, layout_, context.warn, purpose == Purpose::predict ? &context.fitted->targets.at(0).labels : nullptr);
    return inputs_.split_in_order(encode(items, tokens_of(items), *context.fitted, purpose));
  }

 private:
  std::vector<Sentence> tokens_of(const std::vector<Labelled>& items) const {
    std::vector<Sentence> sentences;
    for (const Labelled& item : items) {
      Sentence& tokens = sentences.emplace_back();
      const std::string text = composed(item.item);
      if (by_word_) {
        tokens = words_of(text, /*punctuation=*/true);
      } else {
        for_each_token(text, "char", [&](std::string_view character) { tokens.emplace_back(character); });
      }
      if (max_steps_ && std::ssize(tokens) > *max_steps_) tokens.resize(*max_steps_);
    }
    return sentences;
  }

  Examples encode(const std::vector<Labelled>& items, const std::vector<Sentence>& sentences,
                  const Signature& signature, Purpose purpose) const {
    Examples examples = inputs_.encode(sentences, signature, purpose);
    if (purpose == Purpose::evaluate) examples.columns.back().labels = class_numbers(items, signature.targets.at(0));
    return examples;
  }

  SplitFiles files_;
  ListLayout layout_;
  bool by_word_;
  std::optional<std::int32_t> max_steps_;
  TokenInputs inputs_;
};

}  // namespace

std::unique_ptr<Reader> make_lines_reader(const Options& options) { return std::make_unique<LinesReader>(options); }

}  // namespace gyre
