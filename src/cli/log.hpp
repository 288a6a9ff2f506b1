#pragma once

#include <memory>
#include <string>

namespace gyre {

/// The command line's one logger. It writes to standard error, as much as `SPDLOG_LEVEL` and `--quiet` allow, and every
/// line to a run's `train.log`. It stays out of spdlog's registry, which belongs to the program that hosts the
/// commands.
class CommandLog {
 public:
  /// A command that a `CommandHost` runs has one of its own, which gives the host its notes and warnings.
  static CommandLog& get();

  /// Lasts for one command line: reads `SPDLOG_LEVEL` at its start, and closes the file at its end.
  class Scope {
   public:
    Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    std::unique_ptr<CommandLog> hosted_;
    CommandLog* outer_ = nullptr;
  };

  void note(const std::string& text);
  void warn(const std::string& text);
  void error(const std::string& text);

  /// Keeps notes off standard error.
  void hide_notes();
  bool shows_notes() const;

  /// Keeps the lines that follow in memory, for a file whose folder is not ready yet.
  void hold_lines();
  /// Appends the held lines to `path`, and then each new one. A file that cannot be written costs one warning.
  void append_to(const std::string& path);

 private:
  CommandLog();

  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace gyre
