#pragma once

#include "runtime/backend.hpp"

namespace gyre {

/// What the CUDA back end, a library that is loaded on demand, gives the runtime. Each function throws `InputError` if
/// no GPU can be used.
struct CudaModule {
  /// The address of `op::loop` in the module. It differs from the loader's if they do not share one copy of Gyre.
  const Op* sentinel;
  int (*gpu_count)();
  std::string (*gpu_name)(int index);
  std::unique_ptr<Executable> (*compile)(Program program, const CompileOptions& options);
};

/// Throws `InputError` if this Gyre has none.
const CudaModule& cuda_module();

}  // namespace gyre
