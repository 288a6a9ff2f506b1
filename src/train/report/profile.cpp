#include "train/report/profile.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "core/messages/message.hpp"
#include "train/report/wording.hpp"

namespace gyre {
namespace {

Table time_table(const std::vector<ProfileEntry>& entries, bool by_layer) {
  double total = 0;
  for (const ProfileEntry& entry : entries) total += entry.seconds;
  Table table = by_layer ? Table{{"layer", "seconds", "share"}, {}, 1}
                         : Table{{"layer", "op", "calls", "seconds", "share"}, {}, 2};
  for (const ProfileEntry& entry : entries) {
    std::vector<std::string>& row = table.rows.emplace_back(1, entry.layer.empty() ? "(other)" : entry.layer);
    if (!by_layer) row.insert(row.end(), {entry.op, grouped(entry.calls)});
    row.insert(row.end(), {fmt::format("{:.3f}", entry.seconds),
                           fmt::format("{:.1f}%", total > 0 ? 100 * entry.seconds / total : 0)});
  }
  return table;
}

}  // namespace

std::string describe_profile(const std::vector<Function>& functions) {
  std::vector<ProfileEntry> ops;
  std::vector<ProfileEntry> layers;
  std::string schedules;
  for (const Function& function : functions) {
    schedules += function.schedule() + '\n';
    for (const ProfileEntry& entry : function.profile()) {
      ops.push_back(entry);
      auto layer = std::ranges::find(layers, entry.layer, &ProfileEntry::layer);
      if (layer == layers.end()) layer = layers.insert(layer, ProfileEntry{entry.layer});
      layer->seconds += entry.seconds;
    }
  }
  std::ranges::stable_sort(ops, std::greater(), &ProfileEntry::seconds);
  std::ranges::stable_sort(layers, std::greater(), &ProfileEntry::seconds);
  return message("Time by layer\n", time_table(layers, true).text(), "\nTime by op\n", time_table(ops, false).text(),
                 "\nSchedule of a step\n", schedules);
}

}  // namespace gyre
