#pragma once

#include <string>

// The temporary files of `OutputFile`s, listed so that a signal that ends the process can remove them.
namespace gyre {

/// Creates and lists a file. Gives its descriptor, or -1 with `errno` set.
int create_partial_file(const std::string& path);

/// For one that was renamed or removed.
void forget_partial_file(const std::string& path);

/// For a signal handler that goes on to end the process: afterwards, the functions above never return.
void remove_partial_files_before_exit();

}  // namespace gyre
