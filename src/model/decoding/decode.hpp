#pragma once

#include <span>
#include <string>

#include "gyre/core/signature.hpp"
#include "gyre/model/decoding.hpp"

namespace gyre {

constexpr std::int64_t max_decoded_tokens = 100'000;

/// Throws `InputError` for options that are out of range or do not go together.
void check_decode_options(const DecodeOptions& options);
/// Also for those that would have no effect on an output with this `decoding`.
void check_decode_options(const DecodeOptions& options, const std::string& decoding);

/// Tokens of a target as text: characters side by side, and anything else between spaces.
std::string text_of(std::span<const std::int32_t> tokens, const Signature& signature, const Field& target);

}  // namespace gyre
