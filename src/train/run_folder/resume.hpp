#pragma once

#include <string>
#include <vector>

#include "train/loop/training_loop.hpp"
#include "train/run_folder/checkpoint.hpp"

namespace gyre {

/// Throws unless the run, as it is now set up, can go on from the checkpoint. Gives the config's edits in words.
std::vector<std::string> check_resumable(const Checkpoint& checkpoint, const Training& training,
                                         const std::string& data_checksum, const std::vector<Variable>& state);

}  // namespace gyre
