#include "data/text/token_ids.hpp"

#include <algorithm>
#include <vector>

namespace gyre {
namespace {

/// Calls `action` with a zero of the unsigned type of so many bytes.
template <class Action>
void with_width(std::int64_t width, const Action& action) {
  if (width == 1) return action(std::uint8_t{0});
  if (width == 2) return action(std::uint16_t{0});
  action(std::uint32_t{0});
}

}  // namespace

void TokenIds::append(std::span<const std::int32_t> ids) {
  std::int32_t largest = 0;
  for (const std::int32_t id : ids) largest = std::max(largest, id);
  if (const std::int64_t needed = largest < 1 << 8 ? 1 : largest < 1 << 16 ? 2 : 4; needed > width_) {
    TokenIds wider;
    wider.width_ = needed;
    for_each_piece(0, size(), [&](std::span<const std::int32_t> piece) { wider.append(piece); });
    *this = std::move(wider);
  }
  with_width(width_, [&]<class T>(T) {
    T* out = reinterpret_cast<T*>(bytes_.extend(ids.size() * sizeof(T)));
    std::ranges::transform(ids, out, [](std::int32_t id) { return static_cast<T>(id); });
  });
}

void TokenIds::read(std::int64_t first, std::span<std::int32_t> ids) const {
  with_width(width_, [&]<class T>(T) {
    const auto* stored = reinterpret_cast<const T*>(bytes_.slice(first * sizeof(T), ids.size() * sizeof(T)).data());
    std::copy_n(stored, ids.size(), ids.begin());
  });
}

void TokenIds::for_each_piece(std::int64_t begin, std::int64_t end,
                              const std::function<void(std::span<std::int32_t>)>& take) const {
  constexpr std::int64_t most = 1 << 12;
  std::vector<std::int32_t> piece;
  for (; begin < end; begin += most) {
    piece.resize(std::min(most, end - begin));
    read(begin, piece);
    take(piece);
  }
}

}  // namespace gyre
