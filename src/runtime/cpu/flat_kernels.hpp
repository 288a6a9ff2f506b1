#pragma once

#include "compile/flat/flat_program.hpp"

namespace gyre::cpu {

struct FlatCall;
using FlatKernel = void (*)(const FlatCall& call, float* memory);

/// An instruction of a flat program with its kernel.
struct FlatCall {
  FlatKernel kernel;
  const std::int32_t* table;
  const float* weights;
  std::int32_t count;
  std::int32_t terms;
  std::int32_t stride;
  std::int32_t result;
};

struct FlatKernels {
  int lanes;
  FlatKernel (*find)(const FlatInstruction& instruction);
  void (*store)(const FlatProgram::Output& output, const float* memory, float* to);
};

const FlatKernels& flat_kernels();

}  // namespace gyre::cpu
