#include "data/batch_parts.hpp"

#include <algorithm>
#include <numeric>

#include "data/batch.hpp"
#include "data/row_source.hpp"

namespace gyre {
namespace {

/// Each part is a call with fewer rows for the threads to share, so a batch stays whole unless it is nearly all
/// padding, and a lot of it.
bool is_very_ragged(double rows, double longest, double mean) {
  return longest > 4 * mean && rows * (longest - mean) > 1 << 17;
}

double mean_of(std::span<const std::int64_t> steps) {
  return static_cast<double>(std::reduce(steps.begin(), steps.end())) / static_cast<double>(steps.size());
}

std::vector<const Field*> fields_with_steps(const Signature& signature) {
  std::vector<const Field*> found;
  for (const std::vector<Field>* fields : {&signature.inputs, &signature.targets}) {
    for (const Field& field : *fields) {
      if (field.per_step()) found.push_back(&field);
    }
  }
  return found;
}

/// For a split that is no `RowSource`.
std::vector<std::int64_t> steps_of_rows(const Batch& batch, const Signature& signature) {
  std::vector<std::int64_t> steps(batch_rows(batch, signature));
  for (const Field* field : fields_with_steps(signature)) {
    const auto found = batch.find(field->lengths_name());
    if (found == batch.end() || found->second.size() != std::ssize(steps)) continue;
    std::ranges::transform(steps, found->second.to_vector<std::int64_t>(), steps.begin(), std::ranges::max);
  }
  return steps;
}

Batch without_common_padding(Batch batch, const Signature& signature) {
  for (const Field* field : fields_with_steps(signature)) {
    if (!batch.contains(field->name) || !batch.contains(field->lengths_name())) continue;
    Tensor& values = batch.at(field->name);
    Sizes shape = values.shape();
    const std::int64_t longest = std::ranges::max(batch.at(field->lengths_name()).to_vector<std::int64_t>());
    shape[0] = std::min(shape[0], std::max<std::int64_t>(longest, 1));
    Tensor start = Tensor::zeros(values.dtype(), shape);
    std::ranges::copy(values.bytes().first(start.bytes().size()), start.mutable_bytes().begin());
    values = std::move(start);
  }
  return batch;
}

}  // namespace

bool allows_parts(const Signature& signature) {
  const std::vector<const Field*> fields = fields_with_steps(signature);
  return !signature.carry_state && !fields.empty() && std::ranges::all_of(fields, &Field::ragged);
}

std::vector<std::int64_t> part_borders(std::span<const std::int64_t> steps) {
  const std::int64_t rows = std::ssize(steps);
  if (rows == 0) return {0};
  if (!is_very_ragged(static_cast<double>(rows), static_cast<double>(std::ranges::max(steps)), mean_of(steps)))
    return {0, rows};
  // A part takes one more row as long as that leaves it little padding, by its share or by its amount.
  constexpr std::int64_t harmless_padding = 1 << 13;
  std::vector<std::int64_t> borders{0};
  std::int64_t longest = 0;
  std::int64_t real = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    longest = std::max(longest, steps[row]);
    real += steps[row];
    if ((row + 1 - borders.back()) * longest - real <= std::max(harmless_padding, real / 2)) continue;
    borders.push_back(row);
    longest = real = steps[row];
  }
  borders.push_back(rows);
  return borders;
}

BatchShare share_of_batch(const Split& split, const Signature& signature, std::int64_t epoch, std::int64_t index,
                          const ShareOptions& options) {
  const auto* source = dynamic_cast<const RowSource*>(&split);
  const Batch whole = source != nullptr ? Batch() : split.batch(epoch, index);
  const std::vector<std::int64_t> steps =
      source != nullptr ? source->row_steps(epoch, index) : steps_of_rows(whole, signature);
  if (steps.empty()) return {0, {{0, whole}}};
  BatchShare share{std::ssize(steps), {}};
  const auto [begin, end] =
      options.own_rows ? options.own_rows(share.all_rows) : std::pair(std::int64_t{0}, share.all_rows);
  std::vector<std::int64_t> borders{0, share.all_rows};
  if (options.in_parts && allows_parts(signature)) borders = part_borders(steps);
  for (std::size_t i = 0; i + 1 < borders.size(); ++i) {
    const RowSource::Rows rows{std::max(begin, borders[i]), std::min(end, borders[i + 1]), borders.size() > 2};
    if (rows.begin >= rows.end) continue;
    Batch part =
        source != nullptr ? source->rows(epoch, index, rows) : take_rows(whole, signature, rows.begin, rows.end);
    if (source == nullptr && rows.trimmed) part = without_common_padding(std::move(part), signature);
    share.parts.push_back({rows.begin, std::move(part)});
  }
  return share;
}

void for_each_part(const Split& split, const Signature& signature, const std::function<void(const Batch&)>& take) {
  for_parts_while(split, signature, [&](const Batch& batch) {
    take(batch);
    return true;
  });
}

void for_parts_while(const Split& split, const Signature& signature, const std::function<bool(const Batch&)>& take) {
  for (std::int64_t index = 0; index < split.batches(); ++index) {
    for (const BatchPart& part : share_of_batch(split, signature, 0, index).parts) {
      if (!take(part.batch)) return;
    }
  }
}

bool may_need_parts(const Split& split, const Signature& signature) {
  const auto* source = dynamic_cast<const RowSource*>(&split);
  if (source == nullptr || !allows_parts(signature) || split.batches() == 0) return false;
  const RowSource::Steps steps = source->steps();
  const auto rows = static_cast<double>(source->row_steps(0, 0).size());
  // The mean of one batch may lie below that of all, but then too the memory follows the data's real steps.
  return is_very_ragged(rows, static_cast<double>(steps.longest), steps.mean);
}

bool is_large(const Split& split, const Signature& signature) {
  if (dynamic_cast<const RowSource*>(&split) == nullptr || split.batches() == 0) return false;
  if (split.examples() > EpochOrder::most_listed) return true;
  double bytes = 0;
  for (const BatchPart& part : share_of_batch(split, signature, 0, 0).parts) {
    for (const auto& [name, tensor] : part.batch) bytes += static_cast<double>(tensor.bytes().size());
  }
  return bytes * static_cast<double>(split.batches()) > 1 << 26;
}

}  // namespace gyre
