#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"

namespace gyre {

/// Declares the argument MODEL.
void add_model_argument(Arguments& arguments, std::string& model);

/// Throws `InputError` if writing `output` would replace one of `inputs`, or if its folder does not exist.
void check_output_path(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace gyre
