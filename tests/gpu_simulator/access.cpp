// A thread's loads, stores and atomics, and the checks on them.
#include <cstring>

#include "cluster.hpp"

namespace gyre::simulator {
namespace {

// A shared address has 1 + the rank of its block above these bits if it came from `mapa`, and 0 otherwise.
constexpr int kRankShift = 24;
constexpr Word kOffsetMask = (1 << kRankShift) - 1;

// Constant sizes let the compiler inline the usual copies.
void copy(void* to, const void* from, Word size) {
  size == 4 ? std::memcpy(to, from, 4) : size == 8 ? std::memcpy(to, from, 8) : std::memcpy(to, from, size);
}

void check_alignment(Word address, Word size) {
  if (address & (size - 1)) throw Fault{"misaligned access of " + std::to_string(size) + " bytes at " + hex(address)};
}

void check_bounds(Word offset, Word size, Word limit, const char* space) {
  if (offset < limit && offset + size <= limit) return;
  throw Fault{"out of bounds: " + std::to_string(size) + " bytes at byte " +
              std::to_string(static_cast<std::int64_t>(offset)) + " of " + std::to_string(limit) + " of " + space};
}

}  // namespace

void Cluster::load(Thread& thread) {
  const Instruction& i = *thread.at;
  const Word size = i.type.bits / 8;
  const Word address = thread.operand(i.elements);
  check_alignment(address, size * i.elements);
  const char* bytes = i.used_bytes == ~0U ? locate(thread, address, size * i.elements, nullptr) : nullptr;
  for (int element = 0; element < i.elements; ++element) {
    Word value = ~Word{0};
    if (bytes) {
      copy(&value, bytes + element * size, size);
    } else if (i.used_bytes >> element * size & ((1U << size) - 1)) {
      copy(&value, locate(thread, address + element * size, size, nullptr), size);
    }
    thread.registers[i.reg[element]] = i.type.extend(value);
  }
}

void Cluster::store(Thread& thread) {
  const Instruction& i = *thread.at;
  const Word size = i.type.bits / 8;
  char bytes[32] = {};
  for (int element = 0; element < i.elements; ++element) {
    const Word value = thread.operand(element + 1);
    copy(bytes + element * size, &value, size);
  }
  copy(locate(thread, thread.operand(0), size * i.elements, bytes), bytes, size * i.elements);
}

void Cluster::atomic(Thread& thread) {
  const Instruction& i = *thread.at;
  const Word size = i.type.bits / 8, given = i.type.extend(thread.operand(2));
  char* bytes = locate(thread, thread.operand(1), size, nullptr);
  Word old = 0;
  copy(&old, bytes, size);
  const bool smaller = i.type.less(given, old);
  const Word results[] = {i.type.extend(old) == given ? thread.operand(3) : old, smaller ? given : old,
                          smaller ? old : given, given, old + given};  // in the order of Atomic
  copy(bytes, &results[i.mode], size);
  thread.registers[i.reg[0]] = old;
}

Word Cluster::map_shared(const Thread& thread) const {
  const Word rank = static_cast<std::uint32_t>(thread.operand(2));
  if (rank >= blocks_.size()) throw Fault{"the cluster has no block of rank " + std::to_string(rank)};
  return (thread.at->space == Space::generic ? kShared : 0) | (rank + 1) << kRankShift |
         (thread.operand(1) & kOffsetMask);
}

// `stored` is what a store is about to write, and null for a load or an atomic.
char* Cluster::locate(Thread& thread, Word address, Word size, const char* stored) {
  const Instruction& i = *thread.at;
  check_alignment(address, size);
  // Rounded, so that an address just below a window is blamed on that window.
  const Word window = i.space == Space::generic  ? (address + kShared / 2) & -kShared
                      : i.space == Space::global ? kGlobal
                                                 : kShared;
  if (window == kLocal) {
    check_bounds(address - kLocal, size, kernel_.local_bytes, "local memory");
    return reinterpret_cast<char*>(thread.registers + kernel_.registers) + (address - kLocal);
  }
  if (window == kParameters) {
    if (i.kind != Kind::load) throw Fault{"write to a kernel's parameter"};
    check_bounds(address - kParameters, size, kernel_.parameter_bytes, "parameters");
    return const_cast<char*>(launch_.arguments.data()) + (address - kParameters);
  }
  const Memory& memory =
      window == kShared ? shared_memory(thread, address, size) : find_memory(address, size, kernel_.module->device);
  const Word offset = address - memory.base;
  if (size >= 4) check_races(thread, memory, offset, size, stored);
  if (stored) return memory.write(address, size);
  return const_cast<char*>(memory.read(address, size));
}

Memory& Cluster::shared_memory(const Thread& thread, Word& address, Word size) {
  const Word mapped = static_cast<std::uint32_t>(address) >> kRankShift;
  if (mapped > (thread.at->space == Space::shared ? 0 : blocks_.size())) {
    throw Fault{"out of bounds: " + hex(address) + " is not in this window of shared memory"};
  }
  Block& block = blocks_[mapped ? mapped - 1 : thread.rank];
  if (&block != &blocks_[thread.rank]) {
    if (thread.waits == 0) {
      throw Fault{"access to the shared memory of a block that may not have started: no cluster barrier precedes"};
    }
    if (thread.arrivals >= block.waits_needed) {
      block.waits_needed = thread.arrivals + 1;
      block.visit = thread.at;
    }
  }
  address &= kOffsetMask;
  check_bounds(address - kSharedStart, size, block.shared.size, "shared memory");
  return block.shared;
}

// For an access made in this cluster.
bool Cluster::happened_before(Access access, const Thread& thread) const {
  return access.thread == thread.index || (thread.clock && access.time <= (*thread.clock)[access.thread]);
}

void Cluster::check_races(const Thread& thread, const Memory& memory, Word offset, Word size,
                          const char* stored) const {
  const Instruction& i = *thread.at;
  const bool is_global = memory.base >= kGlobal;
  const std::uint32_t beginning = is_global ? launch_start_ : cluster_start_;
  const Access access{now_, i.line, thread.index, i.kind == Kind::atomic};
  const auto concurrent = [&](Access other) {
    return other.time >= beginning && (other.time < cluster_start_ || !happened_before(other, thread));
  };
  for (Word at = offset; at < offset + size; at += 4) {
    const auto race = [&](Access other, const char* what) {
      const std::string who = other.time < cluster_start_
                                  ? "another block"
                                  : "thread " + std::to_string(other.thread % block_threads_) + " of rank " +
                                        std::to_string(other.thread / block_threads_);
      return Fault{std::string("data race on ") + (is_global ? "global" : "shared") + " memory at " +
                   hex(memory.base + at) + ", byte " + std::to_string(at) + ", " + what + " by " + who + " at " +
                   kernel_.module->quote(other.line)};
    };
    History& history = memory.history[at / 4];
    if (concurrent(history.write)) {
      const bool same_value = stored && std::memcmp(stored + (at - offset), &memory.bytes[at], 4) == 0;
      const bool harmless = history.write.atomic ? access.atomic : same_value;
      if (!harmless) throw race(history.write, "written");
    }
    if (i.kind == Kind::load) {
      if (i.read_only && history.write.time >= beginning) {
        throw race(history.write, "read through the non-coherent cache but written");
      }
      (concurrent(history.first_read) ? history.last_read : history.first_read) = access;
      continue;
    }
    if (concurrent(history.first_read)) throw race(history.first_read, "read");
    if (concurrent(history.last_read)) throw race(history.last_read, "read");
    history.write = access;
  }
}

}  // namespace gyre::simulator
