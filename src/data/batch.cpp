#include "data/batch.hpp"

#include <algorithm>

#include "core/messages/message.hpp"

namespace gyre {

std::int64_t batch_rows(const Batch& batch, const Signature& signature) {
  const Field& field = signature.inputs.at(0);
  const auto found = batch.find(field.name);
  if (found == batch.end()) fail("The data's batch has no tensor \"", field.name, "\", which its signature names");
  return found->second.shape().at(field.per_step() ? 1 : 0);
}

Batch take_rows(const Batch& batch, const Signature& signature, std::int64_t begin, std::int64_t end) {
  const std::int64_t rows = batch_rows(batch, signature);
  if (begin < 0 || end < begin || end > rows) fail("take_rows: rows ", begin, " to ", end, " are not among ", rows);
  if (end - begin == rows) return batch;
  Batch result;
  for (const auto& [name, whole] : batch) {
    const Field* field = signature.find(name);
    const bool per_step = field != nullptr && field->per_step();
    Sizes shape = whole.shape();
    const std::int64_t steps = per_step ? shape[0] : 1;
    shape[per_step ? 1 : 0] = end - begin;
    Tensor part = Tensor::zeros(whole.dtype(), shape);
    if (part.size() > 0) {
      const std::int64_t row_bytes = std::ssize(whole.bytes()) / (steps * rows);
      std::byte* out = part.mutable_bytes().data();
      for (std::int64_t step = 0; step < steps; ++step) {
        out = std::copy_n(whole.bytes().data() + (step * rows + begin) * row_bytes, (end - begin) * row_bytes, out);
      }
    }
    result[name] = std::move(part);
  }
  return result;
}

}  // namespace gyre
