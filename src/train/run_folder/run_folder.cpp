#include "train/run_folder/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "core/messages/message.hpp"
#include "io/files.hpp"
#include "train/run_folder/training_state.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

// In this order, a removal that is cut short leaves no config without metrics, and no model without a checkpoint.
constexpr std::array run_files{run_file::report, run_file::config, run_file::metrics, run_file::model,
                               run_file::checkpoint};

bool holds_file(const std::string& folder, std::string_view file) {
  std::error_code unreadable;
  return fs::exists(path_in(folder, file), unreadable);
}

/// What a killed run was writing.
void remove_partial_files(const std::string& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    const auto belongs = [&](std::string_view file) { return name.starts_with(message(file, '.')); };
    if (name.ends_with(".partial") && std::ranges::any_of(run_files, belongs)) fs::remove(entry.path());
  }
}

}  // namespace

std::string path_in(const std::string& folder, std::string_view file) { return (fs::path(folder) / file).string(); }

bool receives_standard_output(const std::string& path) {
  std::error_code missing;
  return fs::equivalent(path, "/dev/stdout", missing) || fs::equivalent(path, "/dev/stderr", missing);
}

std::vector<EvaluationRecord> read_history(const std::string& path) {
  const std::string text = read_file(path);
  std::vector<EvaluationRecord> history;
  std::size_t line = 0;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    ++line;
    if (text.find_first_not_of(" \t\r", start) >= end) continue;
    try {
      history.push_back(record_from_json(Json::parse(std::string_view(text).substr(start, end - start))));
    } catch (const InputError& error) {
      if (end < text.size()) fail<InputError>(path, ": line ", line, " is no evaluation: ", error.what());
    }
  }
  return history;
}

void RunFolder::remove(const std::string& path) {
  const RunFolder emptied(path, ExistingRun::overwrite);
  fs::remove(path_in(path, ".lock"));
  if (fs::is_empty(path)) fs::remove(path);
}

RunFolder::Lock::Lock(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail<InputError>("Cannot make the run folder ", folder, ": ", error.message());
  descriptor_ = ::open(path_in(folder, ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail<InputError>("Cannot write to the run folder ", folder, ": ", std::strerror(errno));
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  const int cause = errno;
  ::close(descriptor_);
  if (cause == EWOULDBLOCK) fail<InputError>("Another run is using ", folder, ". Stop it, or give another --out.");
  fail("Cannot lock the run folder ", folder, ": ", std::strerror(cause));
}

RunFolder::Lock::~Lock() { ::close(descriptor_); }

void RunFolder::check(const std::string& path, ExistingRun existing) {
  const auto held = [&](std::string_view file) { return holds_file(path, file); };
  if (held(run_file::config) && std::ranges::count_if(run_files, held) == 1) {
    fail<InputError>(path, " holds a ", run_file::config, " that is not a run's, and training would replace it. ",
                     "Give another --out.");
  }
  if (existing == ExistingRun::refuse && std::ranges::any_of(run_files, held)) {
    fail<InputError>(path, " already holds a run. Give --resume to go on with it, --overwrite to replace it, or ",
                     "another --out.");
  }
  if (existing == ExistingRun::resume && held(run_file::model) && !held(run_file::checkpoint)) {
    fail<InputError>(path, " holds a model but no ", run_file::checkpoint, ", so it cannot be resumed. To start a ",
                     "new run from its weights, name it in train.init and give another --out.");
  }
}

RunFolder::RunFolder(std::string path, ExistingRun existing) : path_(std::move(path)), lock_(path_) {
  check(path_, existing);
  remove_partial_files(path_);
  if (existing != ExistingRun::overwrite) return;
  for (const std::string_view name : run_files) fs::remove(file(name));
  if (!receives_standard_output(file(run_file::log))) fs::remove(file(run_file::log));
}

bool RunFolder::holds(std::string_view name) const { return holds_file(path_, name); }

void RunFolder::write_history(const std::vector<EvaluationRecord>& history) const {
  std::string lines;
  for (const EvaluationRecord& record : history) lines += to_json(record).dump() + '\n';
  write_file(file(run_file::metrics), lines);
}

void RunFolder::append_history(const EvaluationRecord& record) const {
  std::ofstream out(file(run_file::metrics), std::ios::app);
  out << to_json(record).dump() + '\n';
  out.close();
  if (!out) fail("Cannot write ", file(run_file::metrics), ": ", std::strerror(errno));
}

}  // namespace gyre
