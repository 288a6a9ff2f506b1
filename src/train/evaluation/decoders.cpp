#include "train/evaluation/decoders.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "gyre/runtime/function.hpp"
#include "io/pair_text.hpp"
#include "model/decoding/compiled_decoder.hpp"
#include "model/decoding/ctc_search.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

void set_hypothesis(DecodedExample& example, const Hypothesis& best) {
  example.not_finite = std::isnan(best.score);
  if (!example.not_finite) example.hypothesis = best.tokens;
}

bool is_ctc(const SavedModel& /*model*/, const SavedModel::Output& output) { return output.decoding == "ctc"; }

BatchDecoder make_ctc_decoder(const SavedModel& model, const SavedModel::Output& output, const DecodeOptions& options,
                              const Hardware& hardware) {
  std::vector<Expr> results{cast(output.value, float32)};
  if (output.lengths.defined()) results.push_back(cast(output.lengths, int32));
  const Function function = compile(expressions_of(model.inputs), results, hardware.options());
  return [&model, target = model.signature.find(output.target), function, options](const Batch& batch) {
    const std::vector<Tensor> values = function.call(arguments_of(batch, model.inputs));
    const auto rows = ctc_search(
        values[0], values.size() > 1 ? values[1].values<std::int32_t>() : std::span<const std::int32_t>(), options);
    std::vector<DecodedExample> examples;
    for (std::vector<std::int32_t>& reference : target_tokens(batch, *target)) {
      examples.push_back({{}, {std::move(reference)}});
      set_hypothesis(examples.back(), rows[examples.size() - 1][0]);
    }
    return examples;
  };
}

bool has_decoder(const SavedModel& model, const SavedModel::Output& /*output*/) { return model.decoder.has_value(); }

/// Each row's target without its end, or all its references if the batch has them.
std::vector<DecodedExample> with_references(const Batch& batch, const Field& target) {
  std::vector<DecodedExample> examples;
  for (std::vector<std::int32_t>& tokens : target_tokens(batch, target)) {
    std::erase(tokens, DecoderGraph::end_token);
    examples.push_back({{}, {std::move(tokens)}});
  }
  const auto all = batch.find(target.name + references_suffix);
  if (all == batch.end()) return examples;
  const Sizes& shape = all->second.shape();
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    examples[row].references.clear();
    for (std::int64_t i = 0; i < shape[1]; ++i) {
      const auto padded = all->second.values<std::int32_t>().subspan((row * shape[1] + i) * shape[2], shape[2]);
      const auto end = std::ranges::find(padded, Field::missing_label);
      if (end != padded.begin()) examples[row].references.emplace_back(padded.begin(), end);
    }
  }
  return examples;
}

BatchDecoder make_step_decoder(const SavedModel& model, const SavedModel::Output& output, const DecodeOptions& options,
                               const Hardware& hardware) {
  return [decoder = CompiledDecoder(model, hardware), target = model.signature.find(output.target),
          options](const Batch& batch) {
    std::vector<DecodedExample> examples = with_references(batch, *target);
    const std::vector<std::vector<Hypothesis>> rows = decoder.decode(batch, options);
    for (std::size_t row = 0; row < rows.size(); ++row) set_hypothesis(examples[row], rows[row][0]);
    return examples;
  };
}

constexpr std::array kinds{DecoderKind{is_ctc, make_ctc_decoder}, DecoderKind{has_decoder, make_step_decoder}};

}  // namespace

const DecoderKind* decoder_kind(const SavedModel& model, const SavedModel::Output& output) {
  for (const DecoderKind& kind : kinds) {
    if (kind.decodes(model, output)) return &kind;
  }
  return nullptr;
}

std::vector<std::vector<std::int32_t>> target_tokens(const Batch& batch, const Field& target) {
  const std::span<const std::int32_t> tokens = batch.at(target.name).values<std::int32_t>();
  const std::span<const std::int32_t> lengths = batch.at(target.lengths_name()).values<std::int32_t>();
  std::vector<std::vector<std::int32_t>> rows(lengths.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::int32_t step = 0; step < lengths[row]; ++step) rows[row].push_back(tokens[step * rows.size() + row]);
  }
  return rows;
}

}  // namespace gyre
