#include "train/jobs/reading_options.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "io/config.hpp"

namespace gyre {

Json with_reading_options(const Json& data, const std::vector<std::string>& settings) {
  std::vector<std::string> allowed{"gaps",        "holidays",  "duplicates", "missing",     "missing_marks",
                                   "delimiter",   "decimal",   "encoding",   "time_format", "columns",
                                   "header_rows", "skip_rows", "continues",  "season",      "batch_size"};
  // Only a model that was trained so takes lengths.
  if (const Json* least = data.find("min_steps"); least != nullptr && !least->is_null())
    allowed.emplace_back("min_steps");
  Json config{{"data", data}};
  for (const std::string& setting : settings) {
    const auto is_set = [&](const std::string& key) { return setting.starts_with(message("data.", key, '=')); };
    if (std::ranges::none_of(allowed, is_set)) {
      std::string list;
      for (const std::string& key : allowed) list += (list.empty() ? "" : ", ") + key;
      fail<InputError>("--set ", setting, ": for a trained model, write data.OPTION=VALUE with one of ", list,
                       ". All else is fixed by training");
    }
    apply_setting(config, setting);
  }
  return config.at("data");
}

}  // namespace gyre
