#pragma once

#include <span>

#include "gyre/model/decoding.hpp"

namespace gyre {

/// `search`, for a model whose longest training target is known.
std::vector<std::vector<Hypothesis>> search(const SearchStep& step, std::span<const std::int64_t> input_lengths,
                                            std::int32_t end_token, const DecodeOptions& options,
                                            std::int64_t longest_target);

/// Makes the decoder write the given tokens for each input. Of the options, it reads only the length penalty and
/// `alignments`.
std::vector<Hypothesis> follow(const SearchStep& step, std::span<const std::vector<std::int32_t>> targets,
                               std::int32_t end_token, const DecodeOptions& options);

}  // namespace gyre
