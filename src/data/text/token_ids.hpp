#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "data/storage/archive.hpp"

namespace gyre {

/// The tokens of a text, each in as few bytes as the largest needs: one, two or four.
class TokenIds {
 public:
  std::int64_t size() const { return std::ssize(bytes_) / width_; }
  /// None is negative.
  void append(std::span<const std::int32_t> ids);
  void read(std::int64_t first, std::span<std::int32_t> ids) const;
  /// Hands on those from `begin` up to `end`, some thousands at a time.
  void for_each_piece(std::int64_t begin, std::int64_t end,
                      const std::function<void(std::span<std::int32_t>)>& take) const;
  std::uint32_t checksum() const { return checksum_of(0, bytes_); }

  friend void transfer(Archive& archive, TokenIds& ids) { archive(ids.width_, ids.bytes_); }

 private:
  std::int64_t width_ = 1;
  LargeVector<std::byte> bytes_;
};

}  // namespace gyre
