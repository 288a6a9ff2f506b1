#include "core/options/option_warnings.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/options/options_state.hpp"

namespace gyre {

void add_warning(const Options& options, std::string_view name, std::string_view problem) {
  constexpr std::size_t most = 10;
  std::vector<std::string>& warnings = OptionsState::of(options).warnings;
  std::string text = message(options.place(name), ": ", problem);
  if (warnings.size() < most && std::ranges::count(warnings, text) == 0) warnings.push_back(std::move(text));
}

std::vector<std::string> warnings_of(const Options& options) {
  const OptionsState& state = OptionsState::of(options);
  std::vector<std::string> warnings = state.warnings;
  for (const OptionsState::Entry& entry : state.entries) {
    for (const Options& child : entry.children) std::ranges::move(warnings_of(child), std::back_inserter(warnings));
  }
  return warnings;
}

}  // namespace gyre
