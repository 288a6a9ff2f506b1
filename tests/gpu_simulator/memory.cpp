#include "memory.hpp"

#include <cstdio>
#include <cstring>
#include <vector>

namespace gyre::simulator {
namespace {

constexpr int kSlotBits = 38;
// Leaves room for negative offsets, and aligns no better than the driver promises.
constexpr Word kMargin = (Word{1} << 36) + 256;

// Never destroyed, because programs free device memory while they exit.
auto& slots = *new std::vector<std::unique_ptr<Memory>>;

Word slot_of(Word address) { return (address - kGlobal) >> kSlotBits; }

}  // namespace

const char* Memory::read(Word address, Word count) const {
  const char* flags = &written[address - base];
  if (const auto* gap = static_cast<const char*>(std::memchr(flags, 0, count))) {
    throw Fault{"read of memory that nobody wrote, at " + hex(address + (gap - flags)) + ", byte " +
                std::to_string(gap - &written[0]) + " of " + std::to_string(size)};
  }
  return &bytes[address - base];
}

char* Memory::write(Word address, Word count) const {
  std::memset(&written[address - base], 1, count);
  return &bytes[address - base];
}

Memory& allocate(Word size, int device) {
  return *slots.emplace_back(std::make_unique<Memory>(kGlobal + (slots.size() << kSlotBits) + kMargin, size, device));
}

void release(Word address) { slots[slot_of(address)].reset(); }

Memory& find_memory(Word address, Word count, int device) {
  if (slot_of(address) >= slots.size()) throw Fault{"out of bounds: " + hex(address) + " is not a device address"};
  Memory* memory = slots[slot_of(address)].get();
  if (!memory) throw Fault{"access to freed memory at " + hex(address)};
  const Word offset = address - memory->base;
  if (offset > memory->size || count > memory->size - offset) {
    throw Fault{"out of bounds: " + std::to_string(count) + " bytes at " + hex(address) + ", byte " +
                std::to_string(static_cast<std::int64_t>(offset)) + " of " + std::to_string(memory->size)};
  }
  if (memory->device != device) {
    throw Fault{hex(address) + " is on device " + std::to_string(memory->device) + ", not " + std::to_string(device)};
  }
  return *memory;
}

std::string hex(Word value) {
  char text[24];
  std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(value));
  return text;
}

}  // namespace gyre::simulator
