#pragma once

#include "exchange/c/code.hpp"
#include "exchange/c/helpers.hpp"

// Eight-bit weights in C. core/ops/int8.hpp defines the arithmetic.
namespace gyre::c {

/// Of `[groups, rows, k]` and the constant `[groups, n, k]`, which is stored as bytes.
Value write_int8_product(Code& code, const Value& input, const Tensor& weights);

/// The values of `table`, read from bytes. It shares them with a product that has the same weights.
Value int8_table(Code& code, const Tensor& table);

/// What those call, each after those that it calls itself.
std::vector<Helper> int8_helpers();

}  // namespace gyre::c
