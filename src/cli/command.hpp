#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cli/log.hpp"
#include "gyre/layers/registry.hpp"
#include "gyre/train/callbacks.hpp"
#include "runtime/hardware.hpp"

namespace CLI {
class App;
}

namespace gyre {

/// What every command is given.
struct CommandContext {
  /// With the built-in readers and the types of each `--plugin`.
  Registry registry;
  /// Its threads are 0 unless `--threads` was given.
  Hardware hardware;
  CommandLog& log = CommandLog::get();

  /// Throws unless the device is the CPU. `work` takes one step of one row at a time.
  void require_cpu(const std::string& work) const;

  /// Each logs a line. `--quiet` keeps notes off standard error, but not warnings.
  void note(const std::string& text) const;
  static void warn(const std::string& text);
  /// Passes a job's notes and warnings to those two.
  Callbacks callbacks() const {
    return {.on_note = [this](const std::string& text) { note(text); }, .on_warning = warn};
  }
  /// Writes a result to standard output, at once and as it is.
  static void print(const std::string& text);
};

/// Declares a command's arguments. It keeps CLI11, which is slow to compile, in one source.
class Arguments {
 public:
  explicit Arguments(CLI::App& app, CommandContext& context, std::vector<std::string>& plugins)
      : app_(app), context_(context), plugins_(plugins) {}

  struct Rules {
    bool required = false;
    /// What stands for the value in the help, such as "DIR".
    std::string placeholder;
    std::vector<std::string> choices;
    /// The name of an earlier argument that cannot be given with this one.
    std::string excludes;
    bool may_be_empty = false;
  };

  /// A `name` such as "CONFIG" is positional; "--out" and "-o,--output" are options. A vector takes any number of
  /// positional values, or one value each time its option is given. Numbers may not be negative.
  void add(const std::string& name, std::string& value, const std::string& help, const Rules& rules);
  void add(const std::string& name, std::vector<std::string>& values, const std::string& help, const Rules& rules);
  void add(const std::string& name, std::int64_t& value, const std::string& help, const Rules& rules);
  void add(const std::string& name, double& value, const std::string& help, const Rules& rules);
  void add_flag(const std::string& name, bool& value, const std::string& help, const std::string& excludes = {});

  // The options that several commands share. They fill the context.
  /// `--device`, `--tf32`, `--blas` and `--threads`.
  void add_hardware(const std::string& default_threads = "as many as the process may");
  void add_plugin();
  void add_quiet();

 private:
  CLI::App& app_;
  CommandContext& context_;
  std::vector<std::string>& plugins_;
};

class Command {
 public:
  virtual ~Command() = default;

  /// Binds members to the arguments.
  virtual void declare(Arguments& arguments) = 0;
  /// Returns the exit status. `InputError` becomes status 2, and any other exception status 1.
  virtual int run(const CommandContext& context) = 0;
};

struct CommandEntry {
  std::string name;
  std::string help;
  std::shared_ptr<Command> command;
};

/// In the order of `gyre --help`.
std::vector<CommandEntry> all_commands();

}  // namespace gyre
