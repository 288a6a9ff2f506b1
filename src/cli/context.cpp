#include <cerrno>
#include <cstdio>
#include <system_error>

#include "cli/command.hpp"
#include "core/messages/message.hpp"
#include "io/memory_files.hpp"

namespace gyre {

void CommandContext::require_cpu(const std::string& work) const {
  if (hardware.device.kind == Device::Kind::cpu) return;
  fail<InputError>("--device: ", work, " takes one step at a time, which is work for a CPU; leave the option out");
}

void CommandContext::note(const std::string& text) const { log.note(text); }

void CommandContext::warn(const std::string& text) { CommandLog::get().warn(text); }

void CommandContext::print(const std::string& text) {
  if (std::string* const memory = memory_output("-")) {
    memory->append(text);
  } else if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("standard output cannot be written: ", std::generic_category().message(errno));
  }
}

}  // namespace gyre
