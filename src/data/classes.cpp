#include "data/classes.hpp"

#include <algorithm>
#include <map>

#include "data/table/cells.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

/// Empty for codes, such as "007" or one of more digits than a double holds, which differ where their values do not.
std::optional<double> exact_number(const std::string& text) {
  constexpr std::size_t most_digits = 15;
  const std::size_t whole_digits = std::min(text.find('.'), text.size());
  if (whole_digits > most_digits || (whole_digits > 1 && text[0] == '0')) return {};
  return parse_plain_number(text);
}

}  // namespace

void sort_classes(std::vector<std::string>& classes) {
  std::ranges::sort(classes);
  if (std::ranges::all_of(classes, [](const std::string& name) { return parse_plain_number(name).has_value(); }))
    std::ranges::stable_sort(classes, {}, parse_plain_number);
}

std::vector<int> class_positions(std::span<const std::string> texts, std::span<const std::string> classes) {
  std::map<std::string, int> known;
  std::map<double, int> numbers;
  for (int i = 0; i < std::ssize(classes); ++i) {
    known[classes[i]] = i;
    known.emplace(composed(classes[i]), i);
    known.emplace(composed(lower_case(classes[i])), i);
    const std::optional<double> number = exact_number(classes[i]);
    // Where training told "1" from "1.0", a third spelling is neither.
    if (number && !numbers.emplace(*number, i).second) numbers[*number] = -1;
  }
  const auto position_of = [&](const std::string& text) {
    auto found = known.find(text);
    if (found == known.end()) found = known.find(composed(text));
    if (found == known.end()) found = known.find(composed(lower_case(text)));
    if (found != known.end()) return found->second;
    const std::optional<double> number = exact_number(text);
    return number && numbers.contains(*number) ? numbers.at(*number) : -1;
  };
  std::vector<int> positions(texts.size());
  std::ranges::transform(texts, positions.begin(), position_of);
  return positions;
}

}  // namespace gyre
