#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>

namespace gyre::simulator {

using Word = std::uint64_t;

// Something that a real GPU would refuse, or might get wrong.
struct Fault {
  std::string message;
};

// Who touched a word, and when. Times count the barriers passed since the process began.
struct Access {
  Word time : 32, line : 18, thread : 13, atomic : 1;
};

// Of the reads that no barrier separates, only the first and the latest are kept.
struct History {
  Access write, first_read, last_read;
};

// An array of zeros whose pages cost nothing until they are touched.
template <class T>
class Zeros {
 public:
  explicit Zeros(Word count) : values_(static_cast<T*>(std::calloc(count + 1, sizeof(T)))) {
    if (!values_) throw Fault{"the simulator has run out of host memory"};
  }
  T& operator[](Word index) const { return values_.get()[index]; }

 private:
  struct Free {
    void operator()(T* values) const { std::free(values); }
  };
  std::unique_ptr<T, Free> values_;
};

// An allocation on a device, or the shared memory of a block.
struct Memory {
  Memory(Word start, Word length, int owner)
      : base(start), size(length), device(owner), bytes(length), written(length), history(length / 4) {}

  // Refuses bytes that were never written.
  const char* read(Word address, Word count) const;
  char* write(Word address, Word count) const;

  Word base, size;
  int device;
  Zeros<char> bytes, written;
  Zeros<History> history;
};

// Device addresses have this bit, which no host can dereference. They are far apart and never reused.
constexpr Word kGlobal = Word{1} << 62;
// The other windows of the generic address space.
constexpr Word kShared = Word{1} << 48, kLocal = Word{2} << 48, kParameters = Word{3} << 48;

Memory& allocate(Word size, int device);
void release(Word address);
// The live allocation of `device` that holds the whole range.
Memory& find_memory(Word address, Word count, int device);
std::string hex(Word value);

}  // namespace gyre::simulator
