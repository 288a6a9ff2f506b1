#pragma once

#include <memory>

#include "gyre/train/example_tensors.hpp"

namespace gyre {

/// Batches of `examples` for a model with this signature. Throws `InputError` if they do not fit it.
std::shared_ptr<const Split> split_of(const ExampleTensors& examples, const Signature& signature,
                                      const DatasetOptions& batching);

/// One batch of all the inputs, without targets.
Batch input_batch(const Tensor& inputs, const std::optional<Tensor>& lengths, const Signature& signature);

}  // namespace gyre
