#include <random>

#include "fuzz/targets.hpp"

namespace gyre::fuzz {
namespace {

enum class WireType : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

struct WireField {
  std::uint64_t tag = 0;
  std::uint64_t number = 0;
  /// For all but a varint.
  std::string payload;

  WireType type() const { return static_cast<WireType>(tag % 8); }
};

bool take_varint(std::string_view& bytes, std::uint64_t& number) {
  number = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= std::uint64_t{byte & 127U} << shift;
    if (byte < 128) return true;
  }
  return false;
}

void add_varint(std::string& bytes, std::uint64_t number) {
  for (; number >= 128; number >>= 7) bytes += static_cast<char>(number | 128);
  bytes += static_cast<char>(number);
}

/// Empty if the bytes are no message.
std::vector<WireField> wire_fields(std::string_view bytes) {
  std::vector<WireField> fields;
  while (!bytes.empty()) {
    WireField& field = fields.emplace_back();
    if (!take_varint(bytes, field.tag) || field.tag < 8) return {};
    const bool is_fixed = field.type() == WireType::fixed32 || field.type() == WireType::fixed64;
    if (!is_fixed && (field.type() > WireType::delimited || !take_varint(bytes, field.number))) return {};
    if (field.type() == WireType::varint) continue;
    const std::uint64_t length = !is_fixed ? field.number : field.type() == WireType::fixed32 ? 4 : 8;
    if (length > bytes.size()) return {};
    field.payload = bytes.substr(0, length);
    bytes.remove_prefix(length);
  }
  return fields;
}

}  // namespace

std::string mutate_fields(std::string_view bytes, std::uint32_t seed, std::string (*change_bytes)(std::string_view)) {
  std::mt19937 random(seed);
  std::vector<WireField> fields = wire_fields(bytes);
  if (fields.empty() || random() % 32 == 0) return change_bytes(bytes);

  // Large fields hold the graphs, so they are chosen more often.
  std::vector<double> sizes;
  sizes.reserve(fields.size());
  for (const WireField& field : fields) sizes.push_back(8 + static_cast<double>(field.payload.size()));
  const auto chosen = fields.begin() + std::discrete_distribution<int>(sizes.begin(), sizes.end())(random);
  constexpr std::int64_t numbers[] = {0, 1, 2, 3, 7, -1, -2, 1 << 20, INT32_MAX, INT64_MAX, INT64_MIN};
  if (const auto action = random() % 24; action == 0) {
    fields.erase(chosen);
  } else if (action == 1) {
    fields.push_back(WireField(*chosen));
  } else if (chosen->type() == WireType::varint) {
    chosen->number = static_cast<std::uint64_t>(numbers[random() % std::size(numbers)]);
  } else {
    const std::size_t size = chosen->payload.size();
    chosen->payload = mutate_fields(chosen->payload, static_cast<std::uint32_t>(random()), change_bytes);
    if (chosen->type() != WireType::delimited) chosen->payload.resize(size);
  }

  std::string changed;
  for (const WireField& field : fields) {
    add_varint(changed, field.tag);
    if (field.type() == WireType::varint) add_varint(changed, field.number);
    if (field.type() == WireType::delimited) add_varint(changed, field.payload.size());
    changed += field.payload;
  }
  return changed;
}

}  // namespace gyre::fuzz
