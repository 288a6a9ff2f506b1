#include "gyre/core/nest.hpp"

#include <algorithm>

#include "core/messages/message.hpp"

namespace gyre::detail {

std::string child_path(const std::string& parent, std::size_t position) { return message(parent, '[', position, ']'); }

std::string child_path(const std::string& parent, const std::string& key) { return message(parent, "[\"", key, "\"]"); }

void require_same_paths(const std::vector<std::string>& expected, const std::vector<std::string>& actual,
                        const std::string& what, const std::string& remedy) {
  const auto [wanted, given] = std::ranges::mismatch(expected, actual);
  if (wanted == expected.end() && given == actual.end()) return;
  if (wanted == expected.end()) fail(what, " has an extra leaf, ", *given, "; ", remedy);
  if (given == actual.end()) fail(what, " lacks ", *wanted, "; ", remedy);
  fail(what, " has ", *given, " in the place of ", *wanted, "; ", remedy);
}

void require_leaf_count(const std::vector<std::string>& paths, std::size_t count) {
  if (count == paths.size()) return;
  const std::string detail = count < paths.size() ? message(", so none is left for ", paths[count]) : "";
  fail("pack_sequence_as: the structure has ", paths.size(), " leaves but ", count, " were given", detail,
       "; give one value for each leaf");
}

}  // namespace gyre::detail
