#include "train/decoders.hpp"

#include <array>

#include "gyre/runtime/function.hpp"
#include "model/ctc_search.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

bool is_ctc(const SavedModel& /*model*/, const SavedModel::Output& output) { return output.decoding == "ctc"; }

BatchDecoder make_ctc_decoder(const SavedModel& model, const SavedModel::Output& output, const DecodeOptions& options,
                              int threads) {
  std::vector<Expr> results{cast(output.value, float32)};
  if (output.lengths.defined()) results.push_back(cast(output.lengths, int32));
  const Function function = compile(expressions_of(model.inputs), results, {.threads = threads});
  return [&model, target = model.signature.find(output.target), function, options](const Batch& batch) {
    const std::vector<Tensor> values = function.call(arguments_of(batch, model.inputs));
    const auto rows = ctc_search(
        values[0], values.size() > 1 ? values[1].values<std::int32_t>() : std::span<const std::int32_t>(), options);
    std::vector<DecodedExample> examples;
    for (std::vector<std::int32_t>& reference : target_tokens(batch, *target)) {
      examples.push_back({rows[examples.size()][0].tokens, {std::move(reference)}});
    }
    return examples;
  };
}

constexpr std::array kinds{DecoderKind{is_ctc, make_ctc_decoder}};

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
