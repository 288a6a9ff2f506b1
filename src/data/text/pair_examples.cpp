#include "data/text/pair_examples.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/decoder_graph.hpp"
#include "io/pair_text.hpp"

namespace gyre {
namespace {

using Tokens = std::vector<std::int32_t>;

/// Adds each row's references to the batches of a split that is in order.
class WithReferences : public Split {
 public:
  WithReferences(std::shared_ptr<const Split> inner, std::vector<std::vector<Tokens>> references,
                 std::int64_t batch_size)
      : inner_(std::move(inner)), references_(std::move(references)), batch_size_(batch_size) {}

  std::int64_t examples() const override { return inner_->examples(); }
  std::int64_t batches() const override { return inner_->batches(); }

  Batch batch(std::int64_t epoch, std::int64_t index) const override {
    Batch result = inner_->batch(epoch, index);
    const auto rows = std::span(references_).subspan(index * batch_size_, result.at("lengths").size());
    std::int64_t most = 0;
    std::int64_t steps = 0;
    for (const std::vector<Tokens>& row : rows) {
      most = std::max(most, std::ssize(row));
      for (const Tokens& reference : row) steps = std::max(steps, std::ssize(reference));
    }
    Tensor all = Tensor::full(int32, {std::ssize(rows), most, steps}, Field::missing_label);
    for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
      for (std::int64_t i = 0; i < std::ssize(rows[row]); ++i) {
        std::ranges::copy(rows[row][i], all.mutable_values<std::int32_t>().begin() + (row * most + i) * steps);
      }
    }
    result[message("target", references_suffix)] = std::move(all);
    return result;
  }

 private:
  std::shared_ptr<const Split> inner_;
  std::vector<std::vector<Tokens>> references_;
  std::int64_t batch_size_;
};

/// Turns entries into the examples of a signature.
class Encoder {
 public:
  Encoder(const Signature& signature, Reader::Purpose purpose)
      : examples(signature, purpose),
        sources_(signature.inputs.at(0).labels),
        targets_(signature.targets.at(0).labels) {
    if (purpose == Reader::Purpose::evaluate) examples.columns[1].first_steps = {0};
  }

  /// `target` is null where there is none.
  void add(const SourceEntry& entry, const Sentence* target) {
    for (const std::string& token : entry.source) {
      examples.columns[0].labels.push_back(find_in_any_case(sources_, token));
      if (examples.columns[0].labels.back() != sources_.find(unknown_token) || token == unknown_token) continue;
      if (unknown_++ == 0) first_unknown_ = message(entry.location, ": ", in_quotes(token));
    }
    examples.end_example(std::ssize(entry.source));
    if (target == nullptr) return;
    Examples::Column& column = examples.columns[1];
    for (const std::string& token : *target) column.labels.push_back(targets_.find(token));
    column.labels.push_back(DecoderGraph::end_token);
    column.first_steps.push_back(std::ssize(column.labels));
  }

  std::vector<Tokens> references(const SourceEntry& entry) const {
    std::vector<Tokens> result;
    for (const Sentence& reference : entry.references) {
      Tokens& tokens = result.emplace_back();
      for (const std::string& token : reference) {
        const std::int32_t label = targets_.find(token);
        tokens.push_back(label == targets_.find(unknown_token) && token != unknown_token ? unknown_in_reference
                                                                                         : label);
      }
    }
    return result;
  }

  void warn_of_unknown_tokens(const DataContext& context) const {
    if (unknown_ == 0) return;
    context.warn(message(first_unknown_, " is not in the vocabulary, so it is read as ", unknown_token, " (", unknown_,
                         " such in all)"));
  }

  Examples examples;

 private:
  Vocabulary sources_;
  Vocabulary targets_;
  std::int64_t unknown_ = 0;
  std::string first_unknown_;
};

}  // namespace

Examples example_for_each_reference(const std::vector<const SourceEntry*>& entries, const Signature& signature) {
  Encoder encoder(signature, Reader::Purpose::evaluate);
  for (const SourceEntry* entry : entries) {
    for (const Sentence& reference : entry->references) encoder.add(*entry, &reference);
  }
  return std::move(encoder.examples);
}

std::shared_ptr<const Split> split_with_references(const std::vector<const SourceEntry*>& entries,
                                                   const Signature& signature, std::int64_t batch_size) {
  Encoder encoder(signature, Reader::Purpose::evaluate);
  std::vector<std::vector<Tokens>> references;
  for (const SourceEntry* entry : entries) {
    encoder.add(*entry, entry->references.data());
    references.push_back(encoder.references(*entry));
  }
  return std::make_shared<WithReferences>(batched(std::move(encoder.examples), batch_size), std::move(references),
                                          batch_size);
}

Examples examples_to_predict(const std::vector<SourceEntry>& entries, const DataContext& context) {
  Encoder encoder(*context.fitted, Reader::Purpose::predict);
  for (const SourceEntry& entry : entries) encoder.add(entry, nullptr);
  encoder.warn_of_unknown_tokens(context);
  return std::move(encoder.examples);
}

}  // namespace gyre
