#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gyre/train/callbacks.hpp"
#include "io/memory_files.hpp"

namespace gyre {

/// A program that runs commands as functions, as the Python package does. It takes the place of the terminal and of
/// signals, so a command that uses `CommandContext`, `Progress` and `SignalHandlers` need not know of it.
struct CommandHost {
  MemoryFiles files;
  /// All must be set, and none may throw.
  Callbacks callbacks;
  /// Is given the text of the progress bar, ten times a second.
  std::function<void(const std::string&)> on_progress;

  /// Runs the words that would follow `gyre`, and gives the exit status. Faults are thrown. Any number of threads may
  /// run a host each.
  int run(const std::vector<std::string>& words);

  /// The one that this thread is running, if any.
  static const CommandHost* current();
};

}  // namespace gyre
