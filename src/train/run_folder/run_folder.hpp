#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gyre/train/callbacks.hpp"
#include "gyre/train/train_options.hpp"

namespace gyre {

namespace run_file {
inline constexpr std::string_view model = "model.safetensors";
inline constexpr std::string_view checkpoint = "checkpoint.safetensors";
inline constexpr std::string_view config = "config.json";
inline constexpr std::string_view metrics = "metrics.jsonl";
inline constexpr std::string_view report = "report.html";
/// The command line writes it. On its own it is no run, since a shell may have made it for the run that is starting.
inline constexpr std::string_view log = "train.log";
}  // namespace run_file

std::string path_in(const std::string& folder, std::string_view file);

/// Whether this process's standard output or error is redirected to `path`. Such a file is the user's, and is left
/// alone.
bool receives_standard_output(const std::string& path);

/// The records of a `metrics.jsonl`, without a last line that was cut short.
std::vector<EvaluationRecord> read_history(const std::string& path);

/// The folder of a run, which no other run can use while this lives.
class RunFolder {
 public:
  /// Throws if the constructor would refuse what the folder holds. Changes nothing.
  static void check(const std::string& path, ExistingRun existing);

  /// Makes the folder, locks it, and removes an old run that is to be overwritten.
  RunFolder(std::string path, ExistingRun existing);

  std::string file(std::string_view name) const { return path_in(path_, name); }
  bool holds(std::string_view name) const;

  void write_history(const std::vector<EvaluationRecord>& history) const;
  void append_history(const EvaluationRecord& record) const;

  /// Removes the files of a run, and then the folder if it holds no others.
  static void remove(const std::string& path);

  /// The system drops it when the process ends, however that happens.
  class Lock {
   public:
    explicit Lock(const std::string& folder);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    int descriptor_ = -1;
  };

 private:
  std::string path_;
  Lock lock_;
};

}  // namespace gyre
