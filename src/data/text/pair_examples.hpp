#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/examples.hpp"
#include "data/words.hpp"

namespace gyre {

/// A source with all its references.
struct SourceEntry {
  Sentence source;
  std::vector<Sentence> references;
  std::string location;
};

Examples example_for_each_reference(const std::vector<const SourceEntry*>& entries, const Signature& signature);

/// An example for each source, whose target is the first reference. Its batches hold the others too.
std::shared_ptr<const Split> split_with_references(const std::vector<const SourceEntry*>& entries,
                                                   const Signature& signature, std::int64_t batch_size);

/// For the model of `context.fitted`. Warns of tokens that it does not know.
Examples examples_to_predict(const std::vector<SourceEntry>& entries, const DataContext& context);

}  // namespace gyre
