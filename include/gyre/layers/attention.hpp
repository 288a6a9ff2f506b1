#pragma once

#include <cstdint>
#include <optional>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// Additive (Bahdanau et al., 2015) or scaled dot-product attention. As a layer it takes a query, keys and values; the
/// values default to the keys, and the keys to the query. A query is `[batch, width]` or a sequence.
class Attention final : public Layer {
 public:
  /// All that does not depend on the query. Make it once, outside a decoder's loop.
  struct Memory {
    /// `[batch, source steps, width]`
    NeuralVariable keys;
    NeuralVariable values;
    /// Booleans `[batch, 1, source steps]`; undefined without lengths.
    Expr real;
  };
  struct Result {
    /// Zero for an empty source.
    NeuralVariable context;
    /// Like the query, with the source's steps as last axis.
    NeuralVariable weights;
  };

  explicit Attention(const Options& options = {});

  /// From two sequences of equal lengths.
  Memory prepare(const NeuralVariable& keys, const NeuralVariable& values);
  Result attend(const NeuralVariable& query, const Memory& memory);

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;
  NeuralVariable scores(const NeuralVariable& queries, const NeuralVariable& keys);

  bool additive_;
  std::optional<std::int64_t> size_;
  std::optional<double> scale_;
  bool mask_future_;
};

}  // namespace gyre
