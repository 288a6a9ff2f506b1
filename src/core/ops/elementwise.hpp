#pragma once

#include "core/graph/op.hpp"

// The ops of the table in elementwise.inc. They are declared here, so that a new one needs no line in op.hpp.
namespace gyre {

namespace op {
#define GYRE_OP(name, ...) extern const Op name;
#include "core/ops/elementwise.inc"
}  // namespace op

inline constexpr const Op* floating_functions[] = {
#define GYRE_OP(name, ...) &op::name,
#include "core/ops/elementwise.inc"
};

}  // namespace gyre
