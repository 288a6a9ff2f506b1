#include "data/labelled.hpp"

#include <algorithm>
#include <map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/classes.hpp"
#include "io/tokens.hpp"

namespace gyre {

LargeVector<std::size_t> share_of_each_class(std::span<const std::string_view> labels, const SplitFiles& files,
                                             SplitFiles::Part part) {
  std::map<std::string_view, double> sizes;
  for (const std::string_view label : labels) ++sizes[label];
  std::map<std::string_view, double> seen;
  LargeVector<std::pair<double, std::size_t>> by_progress;
  for (std::size_t i = 0; i < labels.size(); ++i) by_progress.push_back({seen[labels[i]]++ / sizes[labels[i]], i});
  std::ranges::sort(by_progress);
  const auto [begin, end] = files.range(part, labels.size(), "examples");
  LargeVector<std::size_t> chosen;
  for (std::size_t i = begin; i < end; ++i) chosen.push_back(by_progress[i].second);
  std::ranges::sort(chosen);
  return chosen;
}

std::vector<Labelled> share_of_each_class(const std::vector<Labelled>& all, const SplitFiles& files,
                                          SplitFiles::Part part) {
  std::vector<std::string_view> labels(all.size());
  std::ranges::transform(all, labels.begin(), &Labelled::label);
  std::vector<Labelled> result;
  for (const std::size_t i : share_of_each_class(labels, files, part)) result.push_back(all[i]);
  return result;
}

Field class_field(std::span<const Labelled> items, const DataContext& context) {
  std::map<std::string, std::int64_t> counts;
  for (const Labelled& item : items) ++counts[item.label];
  const Labelled& first = items.front();
  if (counts.size() == 1 || (counts.size() == items.size() && counts.size() > 2)) {
    fail<InputError>(first.location, ": the label is ", in_quotes(first.label), ", and ",
                     counts.size() == 1 ? "so is every other" : "no two are alike",
                     " in training; check the option that says where labels are");
  }
  if (counts[first.label] == 1 && items.size() > 2 * counts.size()) {
    context.warn(message(first.location, ": nothing else has the label ", in_quotes(first.label),
                         "; if this line is a header, name its columns in the config"));
  }
  Field field{.name = "target", .steps = ""};
  for (const auto& [label, count] : counts) field.labels.push_back(label);
  sort_classes(field.labels);
  return field;
}

std::vector<std::int32_t> class_numbers(std::span<const Labelled> items, const Field& field) {
  std::vector<std::string> labels(items.size());
  std::ranges::transform(items, labels.begin(), &Labelled::label);
  std::vector<std::int32_t> numbers = class_positions(labels, field.labels);
  if (const auto unknown = std::ranges::find(numbers, -1); unknown != numbers.end()) {
    const Labelled& item = items[unknown - numbers.begin()];
    fail<InputError>(item.location, ": the label ", in_quotes(item.label), " is not in the training split; ",
                     suggestion(item.label, field.labels));
  }
  return numbers;
}

}  // namespace gyre
