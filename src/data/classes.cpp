#include "data/classes.hpp"

#include <algorithm>
#include <map>

#include "data/table/cells.hpp"
#include "data/words.hpp"

namespace gyre {

void sort_classes(std::vector<std::string>& classes) {
  std::ranges::sort(classes);
  if (std::ranges::all_of(classes, [](const std::string& name) { return parse_plain_number(name).has_value(); }))
    std::ranges::stable_sort(classes, {}, parse_plain_number);
}

std::vector<int> class_positions(std::span<const std::string> texts, std::span<const std::string> classes) {
  std::map<std::string, int> known;
  for (int i = 0; i < std::ssize(classes); ++i) {
    known[classes[i]] = i;
    known.emplace(lower_case(classes[i]), i);
  }
  std::vector<int> positions;
  for (const std::string& text : texts) {
    auto found = known.find(text);
    if (found == known.end()) found = known.find(lower_case(text));
    positions.push_back(found == known.end() ? -1 : found->second);
  }
  return positions;
}

}  // namespace gyre
