#pragma once

#include <array>
#include <map>

#include "instruction.hpp"

namespace gyre::simulator {

// The special registers: x, y and z of each vector, then each scalar.
constexpr std::string_view kSpecialVectors[] = {"%tid",       "%ntid",       "%ctaid",         "%nctaid",
                                                "%clusterid", "%nclusterid", "%cluster_ctaid", "%cluster_nctaid"};
constexpr std::string_view kSpecialScalars[] = {"%laneid", "%cluster_ctarank", "%cluster_nctarank"};

// As on the hardware, a block's shared memory does not begin at address 0.
constexpr Word kSharedStart = 1024;

struct Module;

// An entry point, with the functions that it calls inlined.
struct Kernel {
  struct Parameter {
    Word offset, size;
  };
  struct Special {
    std::uint32_t reg, index;
  };

  std::string name;
  const Module* module = nullptr;
  std::vector<Instruction> code;
  std::vector<Parameter> parameters;
  std::vector<Special> specials;
  std::uint32_t registers = kFirstRegister;
  Word parameter_bytes = 0, local_bytes = 0, shared_bytes = 0;
  // Without launch bounds a thread may take 255 registers, and then no more threads than these fit.
  Word most_threads = 256;
};

struct Module {
  struct Token {
    std::string_view text;
    std::uint32_t line;
    std::uint32_t used_bytes;  // from a pragma before its statement
  };

  Module(const char* ptx, int owner);
  Kernel decode_kernel(std::string_view name) const;
  std::string quote(std::uint32_t line) const;

  std::string text;
  int device;
  std::vector<Token> tokens;
  // The tokens at which these are defined.
  std::map<std::string_view, std::size_t> entries, functions, shared;
  std::map<std::string_view, Word> tables;
};

using Extent = std::array<Word, 3>;
inline Word volume(const Extent& extent) { return extent[0] * extent[1] * extent[2]; }

struct Launch {
  const Kernel* kernel;
  Extent grid, block, cluster;
  Word dynamic_shared_bytes;
  std::vector<char> arguments;
};

// Runs the whole grid and returns the number of instructions executed. Throws a Fault.
Word execute(const Launch& launch);

}  // namespace gyre::simulator
