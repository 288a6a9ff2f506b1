#pragma once

#include "cli/command.hpp"
#include "gyre/core/json.hpp"
#include "gyre/model/decoding.hpp"

namespace gyre {

void add_beam_size_argument(Arguments& arguments, DecodeOptions& options);

/// The line that `predict` writes for one example's hypotheses.
Json decoded_line(const std::vector<Hypothesis>& hypotheses, const DecodeOptions& options);

}  // namespace gyre
