#include "runtime/cpu/rows/batch_rows.hpp"

#include <algorithm>
#include <numeric>

#include "core/graph/tensor_storage.hpp"

namespace gyre::cpu {
namespace {

/// The first parts have one row more, as they do when rows are distributed round-robin.
std::size_t first_of(std::size_t part, std::size_t parts, std::size_t rows) {
  return part * (rows / parts) + std::min(part, rows % parts);
}

}  // namespace

void BatchRows::arrange(std::int64_t rows, std::int64_t steps, const Tensor* lengths, int parts, int threads) {
  lengths_.assign(rows, steps);
  for (std::int64_t row = 0; lengths != nullptr && row < rows; ++row) lengths_[row] = integer_at(*lengths, row);
  is_ragged_ = std::ranges::adjacent_find(lengths_, std::not_equal_to()) != lengths_.end();
  by_length_.resize(rows);
  std::iota(by_length_.begin(), by_length_.end(), 0);
  if (is_ragged_) std::ranges::sort(by_length_, {}, [&](std::int64_t row) { return std::pair(-lengths_[row], row); });

  const auto max_parts = static_cast<int>(std::clamp<std::int64_t>(rows, 1, threads));
  distribute(max_parts);
  private_rows_.resize(rows);
  for (int part = 0; part < max_parts; ++part) {
    const std::span<const std::int64_t> own = rows_of(part);
    const std::int64_t before = own.data() - distributed_.data();
    for (std::int64_t i = 0; i < std::ssize(own); ++i) private_rows_[own[i]] = {before * steps + i, std::ssize(own)};
  }
  has_contiguous_parts_ = parts == max_parts;
  if (!has_contiguous_parts_) distribute(parts);
}

void BatchRows::distribute(std::size_t parts) {
  parts_ = parts;
  distributed_ = by_length_;
  for (std::size_t i = 0; is_ragged_ && i < distributed_.size(); ++i)
    distributed_[first_of(i % parts, parts, distributed_.size()) + i / parts] = by_length_[i];
}

std::span<const std::int64_t> BatchRows::rows_of(int part) const {
  const std::size_t first = first_of(part, parts_, distributed_.size());
  return std::span(distributed_).subspan(first, first_of(part + 1, parts_, distributed_.size()) - first);
}

}  // namespace gyre::cpu
