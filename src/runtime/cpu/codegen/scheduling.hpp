#pragma once

#include "runtime/cpu/codegen/vector_code.hpp"

namespace gyre::cpu {

/// The same code, with its independent chains interleaved as far as so many registers allow.
VectorCode scheduled(const VectorCode& code, int registers);

}  // namespace gyre::cpu
