#include "runtime/cuda_module.hpp"

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "runtime/modules.hpp"

namespace gyre {
namespace {

const CudaModule& load() {
  const ModuleEntry entry = find_module_entry("libgyre_cuda.so", "gyre_cuda_module");
  if (entry.function == nullptr) {
    fail<InputError>("This Gyre has no CUDA back end (", entry.problem,
                     "). Install the CUDA toolkit and build Gyre again, or use the device cpu.");
  }
  const CudaModule& module = *reinterpret_cast<const CudaModule* (*)()>(entry.function)();
  if (module.sentinel != &op::loop)
    fail<InputError>("The static library cannot use a GPU; link gyre::inference instead.");
  return module;
}

}  // namespace

const CudaModule& cuda_module() {
  static const CudaModule& module = load();
  return module;
}

}  // namespace gyre
