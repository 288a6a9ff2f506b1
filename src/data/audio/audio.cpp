#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "data/audio/sound.hpp"
#include "data/audio/spectrum.hpp"
#include "data/examples.hpp"
#include "data/files/labelled_list.hpp"
#include "data/files/text_decoder.hpp"
#include "data/readers.hpp"
#include "data/scaler.hpp"
#include "data/storage/cache.hpp"
#include "data/transcripts.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view label_mark = "{label}";

bool names_list(const fs::path& path) {
  constexpr std::array<std::string_view, 4> extensions{".csv", ".tsv", ".txt", ".gz"};
  return std::ranges::count(extensions, lower_case(path.extension().string())) > 0;
}

/// The sound files in a folder and below it, in order of name.
std::vector<std::string> sounds_in(const std::string& folder) {
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (std::ranges::count(sound_extensions, lower_case(entry.path().extension().string())) > 0 &&
        !entry.path().filename().string().starts_with('.')) {
      paths.push_back(entry.path().string());
    }
  }
  if (paths.empty()) fail<InputError>(folder, ": holds no sound files");
  std::ranges::sort(paths);
  return paths;
}

/// What `label_mark` stands for if `name` fits the pattern. It and each "*" take as little as they can.
std::optional<std::string> match_label(std::string_view pattern, std::string_view name) {
  std::string label;
  const auto take_literal = [&] {
    const std::string_view literal = pattern.substr(0, std::min(pattern.find('*'), pattern.find(label_mark)));
    pattern.remove_prefix(literal.size());
    return literal;
  };
  const std::string_view start = take_literal();
  if (!name.starts_with(start)) return std::nullopt;
  name.remove_prefix(start.size());
  while (!pattern.empty()) {
    const bool is_label = pattern.starts_with(label_mark);
    pattern.remove_prefix(is_label ? label_mark.size() : 1);
    const std::string_view literal = take_literal();
    const std::size_t at = pattern.empty() ? name.rfind(literal) : name.find(literal);
    if (at == std::string_view::npos) return std::nullopt;
    if (is_label) label = name.substr(0, at);
    name.remove_prefix(at + literal.size());
  }
  return name.empty() && !label.empty() ? std::optional(label) : std::nullopt;
}

class AudioReader : public Reader {
 public:
  explicit AudioReader(const Options& options)
      : options_(options),
        files_(options),
        label_(options.get(
            "label", "folder",
            "Where a file that no list names has its label: `folder`, `text_file` (the same name with `.txt`), "
            "or a pattern for its name such as `{label}_*`.")),
        target_unit_(target_unit_option(options)),
        transcripts_(options.optional<Json>(
            "transcripts", "With `target_unit`, the text that each label stands for, such as `{\"7\": \"seven\"}`.")),
        layout_{
            {options, "file_column", "In a list, its name or number from 1; by default `file`, or the first of two."},
            {options, "label_column", "In a list, its name or number; by default `label`, or the second of two."},
            {"file", "path", "filename", "file_name"},
            encoding_option(options),
            /*label_first=*/false,
            /*label_is_text=*/target_unit_ && !transcripts_},
        bands_(options.get<std::int64_t>("bands", 40, "The mel bands of a frame.", between(1, 1024))),
        window_(options.get("window_seconds", 0.025, "The length of a frame.", between(1e-4, 1))),
        hop_(options.get("hop_seconds", 0.01, "The time from one frame to the next.", between(1e-4, 1))),
        min_frequency_(options.get("min_frequency", 0.0, "Where the lowest band starts, in hertz.", at_least(0))),
        max_frequency_(options.optional<double>(
            "max_frequency", "Where the highest band ends; by default, at half the sample rate.", above(0))),
        scale_(scale_option(options, "standard")),
        batching_(options) {
    if (label_ != "folder" && label_ != "text_file" && label_.find(label_mark) == std::string::npos) {
      options.fail("label",
                   R"(must be "folder", "text_file" or a pattern such as "{label}_*"; name a list in "train")");
    }
    if (!transcripts_) return;
    if (!target_unit_) options.fail("transcripts", R"(needs "target_unit": "char" or "word")");
    if (!transcripts_->is_object() || !std::ranges::all_of(transcripts_->items(), &Json::is_string)) {
      options.fail("transcripts", R"(must give a text for each label, such as {"7": "seven"})");
    }
  }

  Dataset load(const DataContext& context) const override {
    const CacheKey key(options_, {"batch_size", "bucket"}, all_files(context));
    const auto make = [&](const DataContext& given) { return examples_of(given); };
    return SplitFiles::dataset_of(cached(key, context, make), [&](Examples examples, SplitFiles::Part part) {
      return part == SplitFiles::train ? batching_.shuffled(std::move(examples), context.seed)
                                       : batching_.in_order(std::move(examples));
    });
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    const std::vector<Labelled> items =
        recordings(fs::is_directory(path) ? sounds_in(path) : std::vector{path},
                   purpose == Purpose::predict ? &context.fitted->targets.at(0).labels : nullptr, context);
    return batching_.in_order(encode(items, *context.fitted, purpose, context));
  }

 private:
  /// The recordings, and the lists and transcripts that label them.
  std::vector<std::string> all_files(DataContext context) const {
    context.warn = ignore_warning;
    const std::vector<std::string> named = files_.all_paths(context);
    std::vector<std::string> files;
    for (const std::string& path : named) {
      files.push_back(path);
      if (!names_list(path) && label_ == "text_file") files.push_back(transcript_beside(path));
      if (!names_list(path)) continue;
      for (Labelled& item : recordings({path}, nullptr, context)) files.push_back(std::move(item.item));
    }
    return files;
  }

  EncodedParts<Examples> examples_of(const DataContext& context) const {
    std::set<fs::path> trained_on;
    const auto read_files = [&](SplitFiles::Part origin, const Signature& /*signature*/, bool /*fits*/) {
      return recordings(files_.paths(origin, context), nullptr, context);
    };
    const auto encode_part = [&](const std::vector<Labelled>& all, SplitFiles::Part part, Signature& signature,
                                 bool fits) {
      const std::vector<Labelled> items = share_of(all, part);
      if (fits) signature = signature_for(items, context);
      Examples examples = encode(items, signature, Purpose::evaluate, context);
      if (fits) fit_scaler(signature.inputs[0], examples.columns[0].numbers, scale_);
      for (const Labelled& item : items) {
        const fs::path file = fs::weakly_canonical(item.item);
        if (part == SplitFiles::train) {
          trained_on.insert(file);
        } else if (trained_on.contains(file)) {
          context.warn(message(item.item, " is in both the train and the ", SplitFiles::names[part], " split"));
          break;
        }
      }
      return examples;
    };
    return files_.encode_parts(context, read_files, encode_part);
  }

  /// Each path is a sound file or a list of them. `predicts` is as for `read_labelled_list`.
  std::vector<Labelled> recordings(const std::vector<std::string>& paths, const std::vector<std::string>* predicts,
                                   const DataContext& context) const {
    std::vector<Labelled> items;
    for (const std::string& path : paths) {
      if (!names_list(path)) {
        items.push_back({path, predicts != nullptr ? "" : composed(label_of(path, context)), path});
        continue;
      }
      for (Labelled& item : read_labelled_list(path, layout_, context.warn, predicts)) {
        std::ranges::replace(item.item, '\\', '/');
        item.item = (fs::path(path).parent_path() / item.item).string();
        if (std::error_code unreadable; !fs::is_regular_file(item.item, unreadable)) {
          fail<InputError>(item.location, ": there is no file ", item.item,
                           R"(; paths start at the list's folder, and "file_column" says which column holds them)");
        }
        items.push_back(std::move(item));
      }
    }
    return items;
  }

  std::string label_of(const std::string& path, const DataContext& context) const {
    const fs::path file = fs::absolute(path).lexically_normal();
    if (label_ == "folder") return file.parent_path().filename().string();
    if (label_ == "text_file") {
      return std::string(without_margins(read_encoded_text(transcript_beside(path), layout_.encoding, context.warn)));
    }
    for (const fs::path& name : {file.stem(), file.filename()}) {
      if (const std::optional<std::string> label = match_label(label_, name.string())) return *label;
    }
    fail<InputError>(path, ": the name does not fit the \"label\" pattern ", in_quotes(label_));
  }

  Signature signature_for(const std::vector<Labelled>& items, const DataContext& context) const {
    const std::int64_t sample_rate = read_sound(items[0].item).sample_rate;
    Signature signature{.inputs = {{.name = "input", .ragged = true, .shape = {bands_}}}};
    SoundDetails{.sample_rate = sample_rate, .log_mel = analyser(sample_rate).details()}.write(signature);
    if (!target_unit_) {
      signature.targets = {class_field(items, context)};
      return signature;
    }
    if (items.size() > 1 && std::ranges::count(items, items[0].label, &Labelled::label) == std::ssize(items)) {
      fail<InputError>(items[0].location, ": the transcript is ", in_quotes(items[0].label),
                       R"(, and so is every other in training; name a list in "train", or set "label")");
    }
    add_transcript_field(signature, "target", *target_unit_, transcripts_of(items));
    return signature;
  }

  std::vector<Labelled> share_of(const std::vector<Labelled>& all, SplitFiles::Part part) const {
    if (!layout_.label_is_text) return share_of_each_class(all, files_, part);
    const auto [begin, end] = files_.range(part, all.size(), "examples");
    const auto share = std::span(all).subspan(begin, end - begin);
    return {share.begin(), share.end()};
  }

  std::vector<Transcript> transcripts_of(const std::vector<Labelled>& items) const {
    std::vector<Transcript> result;
    for (const Labelled& item : items) {
      const Json* text = transcripts_ ? transcripts_->find(item.label) : nullptr;
      if (transcripts_ && text == nullptr) {
        fail<InputError>(item.location, ": \"transcripts\" has no text for the label ", in_quotes(item.label));
      }
      result.push_back({transcript_tokens(text != nullptr ? text->as_string() : item.label, target_unit_.value_or("")),
                        item.location});
    }
    return result;
  }

  LogMel analyser(std::int64_t sample_rate) const {
    const auto rate = static_cast<double>(sample_rate);
    const auto samples = [&](double seconds) { return std::max<std::int64_t>(1, std::llround(seconds * rate)); };
    const double highest = max_frequency_.value_or(rate / 2);
    if (highest > rate / 2) options_.fail("max_frequency", message("is above half the sample rate of ", sample_rate));
    if (min_frequency_ >= highest) options_.fail("min_frequency", "must be below where the highest band ends");
    LogMel result({sample_rate, samples(window_), samples(hop_), bands_, min_frequency_, highest});
    if (result.has_empty_band()) {
      options_.fail("bands", "the lowest are too narrow to hold a frequency; use fewer, or raise \"window_seconds\"");
    }
    return result;
  }

  Examples encode(const std::vector<Labelled>& items, const Signature& signature, Purpose purpose,
                  const DataContext& context) const {
    const std::int64_t sample_rate = SoundDetails::read(signature).sample_rate.value_or(0);
    if (sample_rate == 0) fail<InputError>("the model was not trained on sound: its signature has no sample rate");
    const LogMel log_mel = analyser(sample_rate);
    Examples examples(signature, purpose);
    if (purpose == Purpose::evaluate && target_unit_) {
      add_transcripts(examples, transcripts_of(items), context);
    } else if (purpose == Purpose::evaluate) {
      examples.columns.back().labels = class_numbers(items, signature.targets.at(0));
    }
    for (const Labelled& item : items) {
      const Sound sound = read_sound(item.item, context.warn);
      require_sample_rate(sound, item.item, sample_rate, "the first training file");
      const LargeVector<float> frames = log_mel.frames(sound.mono());
      examples.columns[0].numbers.append(frames);
      examples.end_example(std::ssize(frames) / bands_);
    }
    return examples;
  }

  Options options_;
  SplitFiles files_;
  std::string label_;
  std::optional<std::string> target_unit_;
  std::optional<Json> transcripts_;
  ListLayout layout_;
  std::int64_t bands_;
  double window_;
  double hop_;
  double min_frequency_;
  std::optional<double> max_frequency_;
  std::string scale_;
  LengthBatching batching_;
};

}  // namespace

std::unique_ptr<Reader> make_audio_reader(const Options& options) { return std::make_unique<AudioReader>(options); }

}  // namespace gyre
