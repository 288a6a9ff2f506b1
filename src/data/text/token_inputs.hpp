#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "data/examples.hpp"
#include "data/words.hpp"

namespace gyre {

/// The options by which tokens become a model's inputs: "input", and "characters" if they are asked for.
class TokenInputs {
 public:
  explicit TokenInputs(const Options& options);

  bool spells() const { return characters_.has_value(); }
  /// With vocabularies from the training sentences.
  std::vector<Field> fit(const std::vector<Sentence>& sentences) const;
  /// An example for each sentence. The targets are left to the caller.
  Examples encode(const std::vector<Sentence>& sentences, const Signature& signature, Reader::Purpose purpose) const;

  std::shared_ptr<const Split> training_split(Examples examples, std::uint64_t seed) const;
  std::shared_ptr<const Split> split_in_order(Examples examples) const;

 private:
  Options options_;
  bool lowercase_;
  std::int64_t min_count_;
  std::optional<std::int32_t> vocabulary_size_;
  double rare_as_unknown_;
  std::optional<std::int64_t> characters_;
  LengthBatching batching_;
};

}  // namespace gyre
