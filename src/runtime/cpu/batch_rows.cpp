#include "runtime/cpu/batch_rows.hpp"

#include <algorithm>
#include <numeric>

#include "core/graph/tensor_storage.hpp"

namespace gyre::cpu {
namespace {

/// The first parts have one row more, which is also how dealing the rows out in turn ends.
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

  const auto most_parts = static_cast<int>(std::clamp<std::int64_t>(rows, 1, threads));
  deal(most_parts);
  places_.resize(rows);
  for (int part = 0; part < most_parts; ++part) {
    const std::span<const std::int64_t> own = rows_of(part);
    const std::int64_t before = own.data() - dealt_.data();
    for (std::int64_t i = 0; i < std::ssize(own); ++i) places_[own[i]] = {before * steps + i, std::ssize(own)};
  }
  has_own_places_ = parts == most_parts;
  if (!has_own_places_) deal(parts);
}

void BatchRows::deal(std::size_t parts) {
  parts_ = parts;
  dealt_ = by_length_;
  for (std::size_t i = 0; is_ragged_ && i < dealt_.size(); ++i)
    dealt_[first_of(i % parts, parts, dealt_.size()) + i / parts] = by_length_[i];
}

std::span<const std::int64_t> BatchRows::rows_of(int part) const {
  const std::size_t first = first_of(part, parts_, dealt_.size());
  return std::span(dealt_).subspan(first, first_of(part + 1, parts_, dealt_.size()) - first);
}

}  // namespace gyre::cpu
