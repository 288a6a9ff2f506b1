#include "train/run_folder/config_edits.hpp"

#include <algorithm>
#include <array>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

Json member(const Json& object, std::string_view key) {
  const Json* found = object.find(key);
  return found == nullptr ? Json() : *found;
}

// NOLINTNEXTLINE(misc-no-recursion): JSON nests no deeper than `Json::max_depth`.
void compare(const Json& before, const Json& after, const std::string& path, std::vector<ConfigEdit>& edits) {
  if (before == after) return;
  if (before.is_object() && after.is_object()) {
    std::vector<std::string> keys = before.keys();
    std::ranges::copy_if(after.keys(), std::back_inserter(keys), [&](const auto& key) { return !before.find(key); });
    if (member(before, "type") != member(after, "type")) keys = {"type"};
    for (const std::string& key : keys) {
      compare(member(before, key), member(after, key), path.empty() ? key : message(path, '.', key), edits);
    }
  } else if (before.is_array() && after.is_array() && before.items().size() == after.items().size()) {
    for (std::size_t i = 0; i < before.items().size(); ++i) {
      compare(before.items()[i], after.items()[i], message(path, '[', i, ']'), edits);
    }
  } else {
    edits.push_back({path, before, after});
  }
}

std::string short_text(const Json& value) {
  std::string text = value.is_null() ? "none" : value.dump();
  if (text.size() <= 100 || value.is_string()) return text;
  return value.is_array() ? "[...]" : "{...}";
}

}  // namespace

bool ConfigEdit::within(const std::string& section) const {
  return path == section || path.starts_with(section + '.') || path.starts_with(section + '[');
}

std::string ConfigEdit::describe() const {
  return message(path, " changed from ", short_text(before), " to ", short_text(after));
}

std::vector<ConfigEdit> config_edits(const Json& before, const Json& after) {
  std::vector<ConfigEdit> edits;
  compare(before, after, {}, edits);
  return edits;
}

bool can_resume_with(const ConfigEdit& edit) {
  // These have had their effect, or give the checkpoint's state its meaning.
  constexpr std::array settled{"train.init",
                               "train.init_rename",
                               "train.init_partial",
                               "train.optimizer.type",
                               "train.optimizer.initial_accumulator",
                               "train.average.type",
                               "train.average.after_steps",
                               "train.best_metric",
                               "train.threshold",
                               "train.positive_class"};
  if (std::ranges::any_of(settled, [&](const char* section) { return edit.within(section); })) return false;
  return edit.within("train") || edit.within("data");
}

}  // namespace gyre
