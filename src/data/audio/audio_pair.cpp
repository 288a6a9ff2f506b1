#include <algorithm>
#include <filesystem>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "data/audio/model_input.hpp"
#include "data/audio/pair_split.hpp"
#include "data/audio/spectrum.hpp"
#include "data/examples.hpp"
#include "data/files/text_file.hpp"
#include "data/readers.hpp"
#include "data/split_files.hpp"
#include "data/storage/cache.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

/// Empty for "auto".
std::optional<std::int64_t> delay_from(const Json& value, const Options& options) {
  if (value.is_integer() && std::abs(value.as_number()) < 1e9) return value.as_integer();
  if (!value.is_null() && value != Json("auto")) options.fail("delay", "must be \"auto\" or a whole number of samples");
  return std::nullopt;
}

/// One element of "train", "valid" or "test".
struct PairEntry {
  explicit PairEntry(const Options& of)
      : options(of),
        input(of.required<std::string>("input", "The recording that went into the device.")),
        target(of.required<std::string>("target", "The recording that came out.")),
        delay(of.optional<Json>("delay", "Replaces the data's `delay` for this pair.")) {
    const Json given = of.get("controls", Json::object(), "A number for each knob, such as `{\"gain\": 0.5}`.");
    if (!given.is_object() || !std::ranges::all_of(given.items(), &Json::is_number)) {
      of.fail("controls", "must give a number for each name, such as {\"gain\": 0.5}");
    }
    control_names = given.keys();
    for (const std::string& name : control_names) controls[name] = given.at(name).as_number();
    if (delay) delay_from(*delay, of);
  }

  Options options;
  std::string input;
  std::string target;
  std::optional<Json> delay;
  std::vector<std::string> control_names;
  Controls controls;
};

std::vector<PairEntry> pair_entries(const Options& options, std::string_view name, std::string_view help) {
  const std::vector<Options> list = options.sections(name, help, [](Options& pair) { const PairEntry declared(pair); });
  return {list.begin(), list.end()};
}

/// The distinct delays of the pairs so far, starting with those of training.
using Delays = std::vector<std::int64_t>;

Delays delays_of(const Signature& signature) { return AudioPairDetails::read(signature).delays.value_or(Delays()); }

class AudioPairReader : public Reader {
 public:
  explicit AudioPairReader(const Options& options)
      : options_(options),
        entries_{pair_entries(options, "train", "The training pairs."),
                 pair_entries(options, "valid", "The validation pairs."),
                 pair_entries(options, "test", "The test pairs.")},
        shares_(options, "Takes splits from the end of each training pair.", !entries_[SplitShares::valid].empty(),
                !entries_[SplitShares::test].empty()),
        steps_(options.get<std::int64_t>(
            "steps", 1000, "The samples of each row in a batch. State is carried on, but gradients stop there.",
            between(1, 1e7))),
        warm_up_(options.get<std::int64_t>(
            "warm_up", 200, "The samples at the start of a row or recording that only settle the state, unscored.",
            between(0, 1e9))),
        batch_size_(batch_size_option(options, "The rows that the training recordings are cut into.")),
        delay_(delay_from(options.get("delay", Json("auto"),
                                      "The samples by which targets lag their inputs, or \"auto\" to find that for "
                                      "each pair."),
                          options)) {}

  Dataset load(const DataContext& context) const override {
    if (entries_[SplitShares::train].empty())
      options_.fail("train", R"(is required, such as [{"input": "dry.wav", "target": "wet.wav"}])");
    CacheKey key(options_, {"steps", "batch_size"}, {});
    for (const SplitShares::Part origin : shares_.origins(context)) {
      for (const PairEntry& entry : entries_[origin]) {
        key.sources.push_back(located(entry, "input", entry.input, context));
        key.sources.push_back(located(entry, "target", entry.target, context));
      }
    }
    const auto make = [&](const DataContext& given) { return rings_of(given); };
    return SplitShares::dataset_of(cached(key, context, make), [&](SoundRing ring, SplitShares::Part part) {
      return part == SplitShares::train ? training_split(std::move(ring), context.seed)
                                        : row_for_each_pair(std::move(ring), steps_, warm_up_, /*with_lengths=*/false);
    });
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    if (purpose == Purpose::predict) return whole_recording(model_input(path, {}, path, context), *context.fitted);
    if (path != "-" && !lower_case(path).ends_with(".json")) {
      fail<InputError>(path, ": scoring needs pairs of recordings; name a .json file that lists them, such as ",
                       R"([{"input": "dry.wav", "target": "wet.wav"}])");
    }
    const Options list(Json{{"pairs", Json::parse(read_text(path), path)}}, path);
    const std::vector<PairEntry> entries = pair_entries(list, "pairs", "");
    list.finish();
    if (entries.empty()) fail<InputError>(path, ": lists no pairs");
    DataContext beside = context;
    beside.data_dir = fs::path(path).parent_path().string();
    Delays delays = delays_of(*context.fitted);
    const std::vector<SoundPair> pairs = read_pairs(entries, beside, delays);
    SoundRing ring;
    for (std::size_t i = 0; i < pairs.size(); ++i)
      add_to(ring, pairs[i], {0, static_cast<std::size_t>(pairs[i].input.frames())}, entries[i], "scoring");
    return row_for_each_pair(std::move(ring), steps_, warm_up_, context.fitted->inputs.at(0).ragged);
  }

 private:
  EncodedParts<SoundRing> rings_of(const DataContext& context) const {
    const auto read_recordings = [&](SplitShares::Part origin, Signature& signature, bool fits) {
      if (fits) signature = fit(context);
      DataContext for_model = context;
      for_model.fitted = &signature;
      Delays delays = delays_of(signature);
      std::vector<SoundPair> recordings = read_pairs(entries_[origin], for_model, delays);
      if (fits) AudioPairDetails{.delays = delays}.write(signature);
      return recordings;
    };
    const auto join = [&](const std::vector<SoundPair>& recordings, SplitShares::Part part,
                          const Signature& /*signature*/, bool /*fits*/) {
      SoundRing ring;
      for (std::size_t i = 0; i < recordings.size(); ++i) {
        add_to(ring, recordings[i], shares_.range(part, recordings[i].input.frames(), "samples"),
               entries_[shares_.origin(part)][i], message("the ", SplitShares::names[part], " split"));
      }
      return ring;
    };
    return shares_.encode_parts(context, read_recordings, join);
  }

  static std::string located(const PairEntry& entry, const char* key, const std::string& name,
                             const DataContext& context) {
    std::string path = (fs::path(context.data_dir) / name).string();
    if (std::error_code unreadable; !fs::exists(path, unreadable)) {
      entry.options.fail(key, message("there is no file ", path,
                                      "; paths start at this file's folder, or for a config at --data-dir"));
    }
    return path;
  }

  static Field sound_field(const char* name, std::int64_t channels, const std::vector<std::string>& controls) {
    Field field{.name = name, .shape = {channels + std::ssize(controls)}};
    for (std::int64_t channel = 1; channel <= channels; ++channel)
      field.columns.push_back(message("channel_", channel));
    field.columns.insert(field.columns.end(), controls.begin(), controls.end());
    return field;
  }

  Signature fit(const DataContext& context) const {
    const std::vector<PairEntry>& entries = entries_[SplitShares::train];
    const PairEntry& first = entries[0];
    std::vector<ControlDetails::Range> ranges;
    for (const std::string& name : first.control_names) {
      std::vector<double> values;
      for (const PairEntry& entry : entries) {
        if (entry.controls.contains(name)) values.push_back(entry.controls.at(name));
      }
      ranges.push_back({std::ranges::min(values), std::ranges::max(values)});
    }
    const Sound input = read_sound(located(first, "input", first.input, context));
    const Sound target = read_sound(located(first, "target", first.target, context));
    Signature signature{.inputs = {sound_field("input", input.channels, first.control_names)},
                        .targets = {sound_field("target", target.channels, {})},
                        .carry_state = true};
    SoundDetails{.sample_rate = input.sample_rate}.write(signature);
    AudioPairDetails{.channels = input.channels}.write(signature);
    ControlDetails{.names = first.control_names, .ranges = ranges}.write(signature);
    return signature;
  }

  /// One silent target among others may be a volume knob at zero.
  static void check_for_silence(const std::vector<SoundPair>& pairs, const std::vector<PairEntry>& entries,
                                const DataContext& context) {
    const auto is_silent = [](const SoundPair& pair) {
      // Dither in a 16-bit file stays below this.
      constexpr float least_range = 1e-4F;
      const auto [low, high] = std::ranges::minmax(pair.target.samples);
      return high - low < least_range;
    };
    const bool all = std::ranges::all_of(pairs, is_silent);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (!is_silent(pairs[i])) continue;
      const std::string problem = entries[i].target + " is silent";
      if (all)
        entries[i].options.fail("target", problem + ", so there is nothing to learn or to score; record it again");
      context.warn(problem + "; unless that is meant, record it again");
    }
  }

  std::vector<SoundPair> read_pairs(const std::vector<PairEntry>& entries, const DataContext& context,
                                    Delays& delays) const {
    std::vector<SoundPair> pairs;
    pairs.reserve(entries.size());
    for (const PairEntry& entry : entries) pairs.push_back(read_pair(entry, context, delays));
    check_for_silence(pairs, entries, context);
    return pairs;
  }

  SoundPair read_pair(const PairEntry& entry, const DataContext& context, Delays& delays) const {
    const std::string input_path = located(entry, "input", entry.input, context);
    const std::string target_path = located(entry, "target", entry.target, context);
    const Sound sound = read_sound(input_path, context.warn);
    const Sound target = read_sound(target_path, context.warn);
    require_sample_rate(target, target_path, sound.sample_rate, input_path);
    require_channels(target, target_path, context.fitted->targets.at(0).width());
    const Sound input = with_controls(sound, input_path, entry.controls, entry.options.place("controls"), context);

    const std::optional<std::int64_t> fixed = entry.delay ? delay_from(*entry.delay, entry.options) : delay_;
    const std::int64_t delay = fixed ? *fixed : reported_delay(entry, sound, target, context, delays);
    if (std::ranges::count(delays, delay) == 0) delays.push_back(delay);
    const std::int64_t input_start = std::max<std::int64_t>(0, -delay);
    const std::int64_t target_start = std::max<std::int64_t>(0, delay);
    const std::int64_t frames = std::min(input.frames() - input_start, target.frames() - target_start);
    if (frames <= 0) entry.options.fail({}, message("a delay of ", delay, " samples leaves nothing of this pair"));
    if (std::abs(input.frames() - target.frames()) > std::abs(delay)) {
      context.warn(message(entry.input, " has ", input.frames(), " samples and ", entry.target, " has ",
                           target.frames(), "; the end of the longer is left out"));
    }
    return {excerpt(input, input_start, input_start + frames), excerpt(target, target_start, target_start + frames)};
  }

  static std::int64_t reported_delay(const PairEntry& entry, const Sound& input, const Sound& target,
                                     const DataContext& context, const Delays& earlier) {
    std::optional<std::int64_t> delay = find_delay(input.mono(), target.mono(), input.sample_rate / 4);
    // The playing and the knobs move an estimate by a sample or two, and pairs that disagree by so much spoil a model.
    const auto same =
        std::ranges::find_if(earlier, [&](std::int64_t other) { return delay && std::abs(other - *delay) <= 2; });
    if (same != earlier.end()) delay = *same;
    if (!delay) {
      context.warn(message("no delay of up to a quarter of a second stands out between ", entry.input, " and ",
                           entry.target, ", so none is corrected; check the pair, or give \"delay\" in samples"));
    } else if (*delay != 0) {
      context.warn(message(entry.target, *delay > 0 ? " lags " : " leads ", entry.input, " by ", std::abs(*delay),
                           " samples, which is corrected; \"delay\": ", *delay, " does the same"));
    }
    return delay.value_or(0);
  }

  void add_to(SoundRing& ring, const SoundPair& pair, SplitShares::Range range, const PairEntry& entry,
              const std::string& use) const {
    const auto begin = static_cast<std::int64_t>(range.begin);
    const auto end = static_cast<std::int64_t>(range.end);
    if (end - begin <= warm_up_) {
      entry.options.fail({}, message("has ", end - begin, " samples for ", use, ", and \"warm_up\" takes ", warm_up_,
                                     "; lower that, or record more"));
    }
    ring.add(pair, begin, end, warm_up_);
  }

  std::shared_ptr<const Split> training_split(SoundRing ring, std::uint64_t seed) const {
    const std::int64_t frames = ring.joined.input.frames();
    if (frames / batch_size_ <= warm_up_) {
      options_.fail("batch_size", message(frames, " training samples in ", batch_size_,
                                          " rows leave nothing after a \"warm_up\" of ", warm_up_, "; lower either"));
    }
    return rows_around_pairs(std::move(ring), steps_, warm_up_, batch_size_, seed);
  }

  Options options_;
  std::array<std::vector<PairEntry>, 3> entries_;
  SplitShares shares_;
  std::int64_t steps_;
  std::int64_t warm_up_;
  std::int64_t batch_size_;
  std::optional<std::int64_t> delay_;
};

}  // namespace

std::unique_ptr<Reader> make_audio_pair_reader(const Options& options) {
  return std::make_unique<AudioPairReader>(options);
}

}  // namespace gyre
