#pragma once

#include <cstdint>
#include <string>

#include "gyre/train/callbacks.hpp"

// Numbers as people read them, in reports and on the terminal.
namespace gyre {

/// Such as "1,250,000".
std::string grouped(std::int64_t number);
/// Such as "42s", "3m 05s" or "26h 10m".
std::string duration_text(double seconds);
/// To five digits.
std::string score_text(double score);
/// Such as "loss 1.6931, accuracy 0.49512". Leaves out the count.
std::string scores_text(const Scores& scores);

}  // namespace gyre
