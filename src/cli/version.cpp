#include "cli/version.hpp"

#include "core/messages/message.hpp"
#include "core/ops/plain_product.hpp"
#include "gyre/runtime/function.hpp"
#include "runtime/cpu/codegen/generated_code.hpp"

namespace gyre {

std::string version_text() {
  return message("gyre " GYRE_VERSION, "\nBLAS: ", blas_description(), "\nvector target: ", cpu::row_kernels().target,
                 "\nthreads: ", default_threads(), "\ngenerated code: ", cpu::generated_instructions());
}

}  // namespace gyre
