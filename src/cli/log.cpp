#include "cli/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>
#include <utility>

#include "cli/host.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

using LogLevel = spdlog::level::level_enum;

/// "warning: " or "error: " before a line, and nothing before a note.
class LevelPrefix final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm& /*time*/, spdlog::memory_buf_t& out) override {
    if (line.level == spdlog::level::info) return;
    const spdlog::string_view_t name = spdlog::level::to_string_view(line.level);
    out.append(std::string(name.data(), name.size()) + ": ");
  }
  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<LevelPrefix>(); }
};

/// The level's name in a list such as "warn" or "off,gyre=info", where Gyre's own entry wins. spdlog's reader of this
/// list is no use here, since it sets the levels of all the loggers in the registry.
std::string level_name_in(std::string list) {
  std::erase_if(list, [](unsigned char c) { return std::isspace(c) != 0; });
  constexpr std::string_view own_key = "gyre=";
  std::string general = "info";
  std::string own;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (entry.starts_with(own_key)) own = entry.substr(own_key.size());
    if (!entry.empty() && entry.find('=') == std::string::npos) general = entry;
  }
  std::string name = own.empty() ? general : own;
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return name;
}

/// Errors are left out, as the host gets them as exceptions.
class HostSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit HostSink(const Callbacks& callbacks) : callbacks_(callbacks) {}

 private:
  void sink_it_(const spdlog::details::log_msg& line) override {
    const std::string text(line.payload.data(), line.payload.size());
    if (line.level == spdlog::level::info) callbacks_.on_note(text);
    if (line.level == spdlog::level::warn) callbacks_.on_warning(text);
  }
  void flush_() override {}

  const Callbacks& callbacks_;
};

std::shared_ptr<spdlog::sinks::sink> make_console_sink() {
  if (const CommandHost* host = CommandHost::current()) return std::make_shared<HostSink>(host->callbacks);
  return std::make_shared<spdlog::sinks::stderr_sink_mt>();
}

thread_local CommandLog* hosted_log = nullptr;

}  // namespace

/// A file sink that can take lines before it knows its file. They keep the times at which they were logged.
class LateFileSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void open(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    path_ = path;
    file_.open(path, std::ios::app);
    write_held();
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    stop();
  }

  /// Why the file was given up, once; otherwise empty.
  std::string take_failure() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(failure_, {});
  }

 private:
  void sink_it_(const spdlog::details::log_msg& line) override {
    spdlog::memory_buf_t text;
    formatter_->format(line, text);
    held_.append(text.data(), text.size());
    if (file_.is_open()) write_held();
  }
  /// Each line is flushed as it is written, so that a killed run loses none.
  void flush_() override {}

  void write_held() {
    if (file_ << std::exchange(held_, {}) << std::flush) return;
    failure_ = message("cannot write ", path_, ": ", std::strerror(errno), "; the run goes on without its log");
    stop();
  }

  void stop() {
    set_level(spdlog::level::off);
    held_.clear();
    file_.close();
    file_.clear();
  }

  std::string path_;
  std::ofstream file_;
  std::string held_;
  std::string failure_;
};

struct CommandLog::State {
  std::shared_ptr<spdlog::sinks::sink> console = make_console_sink();
  std::shared_ptr<LateFileSink> file = std::make_shared<LateFileSink>();
  spdlog::logger logger{"gyre", {console, file}};

  void write(LogLevel level, const std::string& text) {
    logger.log(level, spdlog::string_view_t(text));
    report_file_failure();
  }

  void report_file_failure() {
    const std::string failure = file->take_failure();
    if (!failure.empty()) logger.log(spdlog::level::warn, spdlog::string_view_t(failure));
  }
};

CommandLog::CommandLog() : state_(std::make_shared<State>()) {
  auto plain = std::make_unique<spdlog::pattern_formatter>();
  plain->add_flag<LevelPrefix>('*').set_pattern("%*%v");
  state_->console->set_formatter(std::move(plain));
  state_->file->set_pattern("[%Y-%m-%d %H:%M:%S.%e] [%l] %v");
  state_->file->close();
}

CommandLog& CommandLog::get() {
  if (hosted_log != nullptr) return *hosted_log;
  static CommandLog instance;
  return instance;
}

CommandLog::Scope::Scope() {
  if (CommandHost::current() != nullptr) {
    hosted_.reset(new CommandLog);
    outer_ = std::exchange(hosted_log, hosted_.get());
    return;
  }
  const char* list = std::getenv("SPDLOG_LEVEL");
  const std::string name = level_name_in(list == nullptr ? "" : list);
  const LogLevel level = spdlog::level::from_str(name);
  // spdlog answers "off" for a name that it does not know.
  const bool known = level != spdlog::level::off || name == "off";
  get().state_->console->set_level(known ? level : spdlog::level::info);
  if (!known) get().warn(message("SPDLOG_LEVEL: unknown level ", in_quotes(name), "; use info, warn, error or off"));
}

CommandLog::Scope::~Scope() {
  get().state_->file->close();
  if (hosted_) hosted_log = outer_;
}

void CommandLog::note(const std::string& text) { state_->write(spdlog::level::info, text); }

void CommandLog::warn(const std::string& text) { state_->write(spdlog::level::warn, text); }

void CommandLog::error(const std::string& text) { state_->write(spdlog::level::err, text); }

void CommandLog::hide_notes() { state_->console->set_level(std::max(state_->console->level(), spdlog::level::warn)); }

bool CommandLog::shows_notes() const { return state_->console->should_log(spdlog::level::info); }

void CommandLog::hold_lines() { state_->file->set_level(spdlog::level::info); }

void CommandLog::append_to(const std::string& path) {
  hold_lines();
  state_->file->open(path);
  state_->report_file_failure();
}

}  // namespace gyre
