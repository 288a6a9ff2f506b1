#include "train/experiments/search_space.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {
namespace {

SearchRange read_range(const Options& config, const std::string& path, const Json& given) {
  const std::string place = message("search.", in_quotes(path));
  if (given.is_array() && !given.items().empty()) return {path, given.items()};
  if (!given.is_object())
    config.fail(place, R"(expected a list of values, or a range such as {"low": 0.001, "high": 0.1, "log": true})");
  const Options options(given, config.place(), place);
  SearchRange range{.path = path,
                    .low = options.required<double>("low", "", between(-1e15, 1e15)),
                    .high = options.required<double>("high", "", between(-1e15, 1e15)),
                    .is_logarithmic = options.get("log", false, "")};
  options.finish();
  range.is_whole = given.at("low").kind() == Json::Kind::integer && given.at("high").kind() == Json::Kind::integer;
  if (range.low >= range.high) options.fail("high", R"(must be above "low")");
  if (range.is_logarithmic && range.low <= 0) options.fail("low", R"(must be above 0 with "log")");
  return range;
}

/// `position` is from 0 up to 1.
Json value_at(const SearchRange& range, double position) {
  if (!range.choices.empty())
    return range.choices[static_cast<std::size_t>(position * static_cast<double>(range.choices.size()))];
  const double end = range.high + (range.is_whole ? 1 : 0);
  const double value =
      range.is_logarithmic ? range.low * std::pow(end / range.low, position) : std::lerp(range.low, end, position);
  if (range.is_whole) return static_cast<std::int64_t>(std::min(std::floor(value), range.high));
  // Three digits that vary are easier to read, and lose nothing that a search could find.
  const double scale = range.is_logarithmic ? std::min(value, end - range.low) : end - range.low;
  const int digits = 3 + std::max(0, static_cast<int>(std::log10(std::max(std::abs(value), scale) / scale)));
  return std::clamp(Json::parse(fmt::format("{:.{}e}", value, digits - 1)).as_number(), range.low, range.high);
}

}  // namespace

std::vector<SearchRange> read_search_space(const Options& config) {
  const std::optional<Json> search = config.optional<Json>(
      "search", R"(What gyre tune varies, by paths as for --set: each a list of values, or {"low", "high", "log"}.)");
  if (!search) return {};
  if (!search->is_object()) config.fail("search", R"(expected an object, such as {"model.rnn.size": [32, 64]})");
  std::vector<SearchRange> space;
  for (const std::string& path : search->keys()) space.push_back(read_range(config, path, search->at(path)));
  return space;
}

std::vector<Json> draw_trials(const std::vector<SearchRange>& space, std::int64_t count, std::uint64_t seed) {
  // The standard fixes this generator's numbers, but not those of its distributions.
  std::mt19937_64 random(seed);
  std::vector<Json> trials;
  std::set<std::string> seen;
  const std::int64_t most_repeats = 1000 + 20 * count;
  for (std::int64_t repeats = 0; std::ssize(trials) < count && repeats < most_repeats;) {
    Json settings = Json::object();
    for (const SearchRange& range : space)
      settings[range.path] = value_at(range, static_cast<double>(random() >> 11) * 0x1p-53);
    repeats = seen.insert(settings.dump()).second ? 0 : repeats + 1;
    if (repeats == 0) trials.push_back(std::move(settings));
  }
  return trials;
}

}  // namespace gyre
