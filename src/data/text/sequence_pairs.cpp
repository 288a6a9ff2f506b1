#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/decoder_graph.hpp"
#include "core/signature/details.hpp"
#include "data/readers.hpp"
#include "data/split_files.hpp"
#include "data/text/pair_examples.hpp"
#include "data/text/pair_files.hpp"
#include "data/words.hpp"
#include "io/pair_text.hpp"

namespace gyre {
namespace {

/// The options of "source" or "target".
class Side {
 public:
  explicit Side(const Options& options)
      : rule{options.get("unit", "word", "What a token is. Words lie between white space.", one_of({"word", "char"})),
             options.get("remove", "", "Characters that are left out, such as the stress digits `012`.")},
        options_(options),
        min_count_(options.get<std::int64_t>("min_count", 1, "Rarer tokens become `<unk>`.", at_least(1))),
        size_(options.optional<std::int32_t>("vocabulary_size", "Keeps this many of the commonest tokens at most.",
                                             at_least(1))) {}

  /// `<unk>`, and then the commonest first.
  std::vector<std::string> labels(const TokenCounts& counts) const {
    std::vector<std::string> result = common_tokens(counts, min_count_);
    if (result.empty()) options_.fail("min_count", "no token is that common");
    if (size_ && std::ssize(result) > *size_) result.resize(*size_);
    result.emplace(result.begin(), unknown_token);
    return result;
  }

  TextRule rule;

 private:
  Options options_;
  std::int64_t min_count_;
  std::optional<std::int32_t> size_;
};

CompositionDetails compositions_in(const Signature& signature) {
  std::set<std::string, std::less<>> characters;
  for (const Field* field : {&signature.inputs[0], &signature.targets[0]}) {
    for (const std::string& token : field->labels)
      for_each_token(token, "char", [&](std::string_view character) { characters.emplace(character); });
  }
  CompositionDetails compositions;
  for (const std::string& character : characters) {
    if (const std::string parts = decomposed(character); parts != character)
      compositions.characters.emplace_back(parts, character);
  }
  return compositions;
}

class SequencePairsReader : public Reader {
 public:
  explicit SequencePairsReader(const Options& options)
      : options_(options),
        files_(options),
        every_(options.section("split", {})
                   .optional<std::int32_t>(
                       "every",
                       "Takes the shares from the start of every so many sources, and not from the end of all.",
                       between(2, 1e6))),
        layout_(options),
        source_(options.section("source", {})),
        target_(options.section("target", {})),
        max_steps_(
            options.get<std::int32_t>("max_steps", 500, "The most tokens in a source or a target.", between(1, 1e5))),
        batching_(options) {
    if (!every_) return;
    for (const SplitFiles::Part part : {SplitFiles::valid, SplitFiles::test}) {
      const double count = files_.share(part) * *every_;
      in_every_[part] = std::llround(count);
      if (std::abs(count - static_cast<double>(in_every_[part])) < 1e-6) continue;
      options.section("split", {})
          .fail("every", message("the ", SplitFiles::names[part], " share of it is ", count,
                                 ", which is no whole number of sources"));
    }
    if (in_every_[SplitFiles::valid] + in_every_[SplitFiles::test] == 0) {
      options.section("split", {}).fail("every", R"(it needs a share in "valid" or "test")");
    }
  }

  Dataset load(const DataContext& context) const override {
    const auto read_files = [&](const std::vector<std::string>& paths) { return usable_entries(paths, context); };
    const auto split = [&](const std::vector<SourceEntry>& all, SplitFiles::Part part, Signature& signature,
                           bool fits) {
      const std::vector<const SourceEntry*> entries = share_of(all, part);
      if (fits) signature = fit(entries);
      return part == SplitFiles::train
                 ? batching_.shuffled(example_for_each_reference(entries, signature), context.seed)
                 : split_with_references(entries, signature, batch_size_option(options_));
    };
    return files_.load(context, read_files, split);
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    if (purpose == Purpose::evaluate) {
      const std::vector<SourceEntry> entries = usable_entries({path}, context);
      return split_with_references(addresses(entries), *context.fitted, batch_size_option(options_));
    }
    std::vector<SourceEntry> entries;
    for (const TextPair& pair : checked_pairs(path, purpose, context.warn))
      entries.push_back({source_.rule.tokens_of(pair.source), {}, pair.location});
    return batching_.in_order(examples_to_predict(entries, context));
  }

  /// Where each line needs an answer, none can be left out.
  std::vector<TextPair> checked_pairs(const std::string& path, Purpose purpose, const Warn& warn) const {
    std::vector<TextPair> pairs = layout_.read(path, purpose, warn);
    if (pairs.empty()) fail<InputError>(path, ": holds no examples");
    for (const TextPair& pair : pairs) {
      if (const std::string fault = fault_of(entry_of(pair)); !fault.empty())
        fail<InputError>(pair.location, ": ", fault);
    }
    return pairs;
  }

 private:
  SourceEntry entry_of(const TextPair& pair) const {
    SourceEntry entry{source_.rule.tokens_of(pair.source), {}, pair.location};
    for (const std::string& target : pair.targets) entry.references.push_back(target_.rule.tokens_of(target));
    return entry;
  }

  /// Empty if there is none.
  std::string fault_of(const SourceEntry& entry) const {
    const auto check = [&](const char* side, const Sentence& tokens) {
      if (std::ssize(tokens) <= max_steps_) return tokens.empty() ? message("the ", side, " is empty") : "";
      return message("the ", side, " has ", tokens.size(), " tokens, and max_steps is ", max_steps_);
    };
    std::string fault = check("source", entry.source);
    for (const Sentence& reference : entry.references) fault = fault.empty() ? check("target", reference) : fault;
    return fault;
  }

  /// In a single file, lines with one source are its references.
  std::vector<SourceEntry> usable_entries(const std::vector<std::string>& paths, const DataContext& context) const {
    constexpr std::int64_t max_warnings = 10;
    std::vector<SourceEntry> entries;
    std::unordered_map<std::string, std::size_t> positions;
    std::int64_t left_out = 0;
    for (const std::string& path : paths) {
      const std::vector<TextPair> pairs = layout_.read(path, Purpose::evaluate, context.warn);
      if (layout_.may_start_with_header(pairs)) {
        context.warn(
            message(pairs[0].location, ": ", in_quotes(pairs[0].source), " and ", in_quotes(pairs[0].targets[0]),
                    " are read as a pair; if they are a header, give them as source.column and target.column"));
      }
      for (const TextPair& pair : pairs) {
        SourceEntry entry = entry_of(pair);
        if (const std::string fault = fault_of(entry); !fault.empty()) {
          if (++left_out <= max_warnings)
            context.warn(message(pair.location, ": ", fault, ", so the line is left out"));
          continue;
        }
        std::string key;
        for (const std::string& token : entry.source) key.append(token).push_back('\n');
        const std::size_t position =
            layout_.is_parallel() ? entries.size() : positions.try_emplace(key, entries.size()).first->second;
        if (position == entries.size()) {
          entries.push_back(std::move(entry));
        } else {
          entries[position].references.push_back(std::move(entry.references[0]));
        }
      }
    }
    if (left_out > max_warnings) context.warn(message(left_out, " lines in all are left out"));
    if (entries.empty()) fail<InputError>(paths[0], ": holds no usable pair of a source and a target");
    return entries;
  }

  static std::vector<const SourceEntry*> addresses(std::span<const SourceEntry> entries) {
    std::vector<const SourceEntry*> result;
    for (const SourceEntry& entry : entries) result.push_back(&entry);
    return result;
  }

  std::vector<const SourceEntry*> share_of(const std::vector<SourceEntry>& all, SplitFiles::Part part) const {
    if (!every_ || files_.origin(part) != SplitFiles::train) {
      const auto [begin, end] = files_.range(part, all.size(), "sources");
      return addresses(std::span(all).subspan(begin, end - begin));
    }
    std::vector<const SourceEntry*> result;
    for (std::int64_t i = 0; i < std::ssize(all); ++i) {
      const std::int64_t after_valid = i % *every_ - in_every_[SplitFiles::valid];
      const SplitFiles::Part own = after_valid < 0                             ? SplitFiles::valid
                                   : after_valid < in_every_[SplitFiles::test] ? SplitFiles::test
                                                                               : SplitFiles::train;
      if (own == part) result.push_back(&all[i]);
    }
    if (result.empty()) {
      options_.fail("split",
                    message("of ", all.size(), " sources, none is left for the ", SplitFiles::names[part], " split"));
    }
    return result;
  }

  Signature fit(const std::vector<const SourceEntry*>& entries) const {
    TokenCounts sources;
    TokenCounts targets;
    std::size_t longest = 0;
    for (const SourceEntry* entry : entries) {
      for (const std::string& token : entry->source) ++sources[token];
      for (const Sentence& reference : entry->references) {
        for (const std::string& token : reference) ++targets[token];
        longest = std::max(longest, reference.size());
      }
    }
    Signature signature{
        .inputs = {{.name = "input", .ragged = true, .labels = source_.labels(sources)}},
        .targets = {{.name = "target", .steps = "target_steps", .ragged = true, .labels = target_.labels(targets)}}};
    SequencePairDetails{.longest_target = static_cast<std::int64_t>(longest)}.write(signature);
    std::vector<std::string>& labels = signature.targets[0].labels;
    labels.emplace(labels.begin() + DecoderGraph::end_token, end_of_line_token);
    source_.rule.keep_in(signature, "source");
    target_.rule.keep_in(signature, "target");
    compositions_in(signature).write(signature);
    return signature;
  }

  Options options_;
  SplitFiles files_;
  std::optional<std::int32_t> every_;
  /// The sources that each part takes of `every_`.
  std::array<std::int64_t, 3> in_every_{};
  PairFiles layout_;
  Side source_;
  Side target_;
  std::int32_t max_steps_;
  LengthBatching batching_;
};

}  // namespace

std::unique_ptr<Reader> make_sequence_pairs_reader(const Options& options) {
  return std::make_unique<SequencePairsReader>(options);
}

std::vector<TextPair> pairs_to_score(const Options& data, const std::string& path, const Warn& warn) {
  return SequencePairsReader(data).checked_pairs(path, Reader::Purpose::evaluate, warn);
}

}  // namespace gyre
