#pragma once

#include <memory>

#include "gyre/train/example_tensors.hpp"

namespace gyre {

/// Under the names of the signature's only input and target.
NamedExamples with_names(const ExampleTensors& examples, const Signature& signature);

/// Batches of `examples` for a model with this signature. Throws `InputError` if they do not fit it.
std::shared_ptr<const Split> split_of(const NamedExamples& examples, const Signature& signature,
                                      const DatasetOptions& batching);

/// One batch of all the inputs, without targets.
Batch input_batch(const NamedTensors& inputs, const std::optional<Tensor>& lengths, const Signature& signature);

}  // namespace gyre
