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

bool changes_metric(const ConfigEdit& edit, const std::string& metric, const Json& config) {
  const auto within = [&](std::initializer_list<const char*> sections) {
    return std::ranges::any_of(sections, [&](const char* section) { return edit.within(section); });
  };
  const std::string name = metric.substr(metric.rfind('.') + 1);
  if (name == "mase") return within({"data.season"});
  if (name == "scaled_mse") return within({"data.scale", "data.transform"});
  if (name == "crps") {
    const bool is_whole_loss = edit.path.find('.') == std::string::npos || edit.path.ends_with(".type");
    return edit.within("loss") && (is_whole_loss || edit.path.find(".quantiles") != std::string::npos);
  }
  if (name != "loss") return false;
  // Such a loss divides by the seasonal change within the window.
  const auto is_scale_free = [](const Json& loss) {
    const Json power = member(loss, "scale_free");
    return power == Json(true) || (power.is_number() && power.as_number() > 0);
  };
  const Json losses = member(config, "loss");
  return within({"loss", "data.scale", "data.transform"}) ||
         (within({"data.steps", "data.season"}) &&
          (losses.is_array() ? std::ranges::any_of(losses.items(), is_scale_free) : is_scale_free(losses)));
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
