#pragma once

#include <map>
#include <span>

#include "gyre/model/decoding.hpp"
#include "model/file/saved_model.hpp"
#include "runtime/hardware.hpp"

namespace gyre {

/// A model's encoder and decoder step. They read its weights' present values, and may run on many threads at once.
class CompiledDecoder {
 public:
  using Inputs = std::map<std::string, Tensor>;

  /// The model must have a decoder, and outlive this.
  CompiledDecoder(const SavedModel& model, const Hardware& hardware);

  /// `inputs` hold those of the signature, with their lengths.
  std::vector<std::vector<Hypothesis>> decode(const Inputs& inputs, const DecodeOptions& options) const;
  /// Scores a given target for each row.
  std::vector<Hypothesis> score(const Inputs& inputs, std::span<const std::vector<std::int32_t>> targets,
                                const DecodeOptions& options) const;

 private:
  /// The memory, then the first state.
  std::vector<Tensor> encode(const Inputs& inputs) const;
  /// For the rows of `encoded` from `first` on.
  SearchStep stepper(const std::vector<Tensor>& encoded, std::int32_t first) const;
  /// Adds the text, and takes the padding off the alignment.
  void complete(Hypothesis& hypothesis, const std::vector<Tensor>& encoded, std::int64_t row) const;

  const SavedModel& model_;
  const DecoderGraph& graph_;
  std::vector<std::string> input_names_;
  Function encoder_;
  Function step_;
};

}  // namespace gyre
