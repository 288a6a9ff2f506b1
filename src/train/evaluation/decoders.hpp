#pragma once

#include <functional>
#include <vector>

#include "gyre/data/reader.hpp"
#include "gyre/model/decoding.hpp"
#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"
#include "train/evaluation/sequence_metrics.hpp"

// How evaluation gets whole sequences from a model that writes them.
namespace gyre {

/// Decodes a batch that holds its targets, with the weights that the model has at the time of the call.
using BatchDecoder = std::function<std::vector<DecodedExample>(const Batch&)>;

struct DecoderKind {
  bool (*decodes)(const SavedModel& model, const SavedModel::Output& output);
  /// The model outlives the decoder.
  BatchDecoder (*make)(const SavedModel& model, const SavedModel::Output& output, const DecodeOptions& options,
                       const Hardware& hardware);
};

/// Null for an output that is compared with its target element by element.
const DecoderKind* decoder_kind(const SavedModel& model, const SavedModel::Output& output);

/// Each row of a ragged target `[steps, batch]`, without its padding.
std::vector<std::vector<std::int32_t>> target_tokens(const Batch& batch, const Field& target);

}  // namespace gyre
