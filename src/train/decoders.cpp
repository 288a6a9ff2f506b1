#include "train/decoders.hpp"

#include <array>

namespace gyre {
namespace {

constexpr std::array<DecoderKind, 0> kinds{};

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
