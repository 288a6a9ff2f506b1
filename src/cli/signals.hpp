#pragma once

#include <csignal>
#include <utility>
#include <vector>

namespace gyre {

/// Handles signals while it lives, and then gives them back to their earlier handlers.
class SignalHandlers {
 public:
  /// For any command: a signal that ends the process first removes the files that are half written. One that the
  /// process ignores, as under nohup, or handles itself is left alone.
  static SignalHandlers removing_partial_files();
  /// For training, within the former: Ctrl-C, SIGTERM, a closed terminal or pipe, and the soft limit on CPU time only
  /// set `stop_requested`. A second Ctrl-C ends the process at once.
  static SignalHandlers requesting_stop();
  static bool stop_requested();

  SignalHandlers(SignalHandlers&& other) noexcept : previous_(std::exchange(other.previous_, {})) {}
  SignalHandlers& operator=(SignalHandlers&&) = delete;
  ~SignalHandlers();

 private:
  SignalHandlers() = default;

  void install(int signal, void (*handler)(int));

  std::vector<std::pair<int, struct sigaction>> previous_;
};

}  // namespace gyre
