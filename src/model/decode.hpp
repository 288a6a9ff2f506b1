#pragma once

#include <span>
#include <string>

#include "gyre/core/signature.hpp"
#include "gyre/model/decoding.hpp"

namespace gyre {

/// Throws `InputError` for options out of range.
void check_decode_options(const DecodeOptions& options);

/// Tokens of a target as text: characters side by side, and anything else between spaces.
std::string text_of(std::span<const std::int32_t> tokens, const Signature& signature, const Field& target);

}  // namespace gyre
