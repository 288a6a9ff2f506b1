#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "cli/command.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// Not spdlog's default logger, which belongs to the program that calls the command line.
void log_line(spdlog::level::level_enum level, const std::string& text) {
  spdlog::logger logger("gyre", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern(level == spdlog::level::info ? "%v" : "%l: %v");
  logger.log(level, spdlog::string_view_t(text));
}

}  // namespace

void CommandContext::require_cpu(const std::string& work) const {
  if (hardware.device.kind == Device::Kind::cpu) return;
  fail<InputError>("--device: ", work, " takes one step at a time, which is work for a CPU; leave the option out");
}

void CommandContext::note(const std::string& text) const {
  if (!quiet) log_line(spdlog::level::info, text);
}

void CommandContext::warn(const std::string& text) { log_line(spdlog::level::warn, text); }

void CommandContext::report_error(const std::string& text) { log_line(spdlog::level::err, text); }

void CommandContext::print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("standard output cannot be written: ", std::generic_category().message(errno));
  }
}

}  // namespace gyre
