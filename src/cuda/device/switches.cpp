#include "cuda/device/switches.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre::cuda {

Switches Switches::from_environment() {
  const std::vector<std::string> names{"no_graphs", "no_persistent", "no_clusters", "exact_memory", "short_chunks"};
  constexpr bool Switches::* members[] = {&Switches::no_graphs, &Switches::no_persistent, &Switches::no_clusters,
                                          &Switches::exact_memory, &Switches::short_chunks};
  Switches switches;
  const char* value = std::getenv("GYRE_CUDA_DEBUG");
  for (std::string_view rest = value != nullptr ? value : ""; !rest.empty();) {
    const std::string word(rest.substr(0, rest.find(',')));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    const auto known = std::ranges::find(names, word);
    if (known == names.end())
      fail<InputError>("GYRE_CUDA_DEBUG: ", in_quotes(word), " is not known; ", suggestion(word, names));
    switches.*members[known - names.begin()] = true;
  }
  return switches;
}

}  // namespace gyre::cuda
