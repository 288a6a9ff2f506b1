#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"

namespace gyre {

/// Declares the argument MODEL.
void add_model_argument(Arguments& arguments, std::string& model);

/// Declares `--set`, for the options that say how a trained model's files are read.
void add_reading_arguments(Arguments& arguments, std::vector<std::string>& settings);

/// Throws `InputError` if the path's suffix stands for a binary format. `usual` names the suffixes to use instead.
void refuse_binary_output(const std::string& output, const std::string& usual);
/// For a path whose suffix is not among those `known`, says that the file is written as `format`.
void warn_of_unknown_suffix(const std::string& output, const std::vector<std::string>& known,
                            const std::string& format);

/// Throws `InputError` if writing `output` would replace one of `inputs`, or if its folder does not exist.
void check_output_path(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace gyre
