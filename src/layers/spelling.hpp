#pragma once

#include "gyre/layers/embedding.hpp"

namespace gyre {

/// A vector for each word: the final states of an LSTM that reads its characters in both directions. It takes labels
/// `[steps, batch, characters]`, in which 0 fills up short words, and gives `[steps, batch, 2 * size]`.
class Spelling final : public LabelLayer {
 public:
  explicit Spelling(const Options& options);

 private:
  NeuralVariable compute(const NeuralVariable& x) override;

  std::int64_t embedding_size_;
  std::int64_t size_;
  Layer* reader_ = nullptr;
};

}  // namespace gyre
