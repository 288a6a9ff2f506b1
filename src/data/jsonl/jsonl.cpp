// The "jsonl" reader, which works out what each key holds from the training examples.
#include <algorithm>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "data/float64_reader.hpp"
#include "data/jsonl/json_lines.hpp"
#include "data/readers.hpp"
#include "data/scaler.hpp"
#include "data/split_files.hpp"
#include "data/storage/cache.hpp"
#include "data/transcripts.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

using Names = std::vector<std::string>;

/// Whole numbers below this are their own positions, as in other frameworks; larger ones are only names.
constexpr std::int64_t max_direct_label = 1'000'000;

bool has(const Names& names, const std::string& name) { return std::ranges::find(names, name) != names.end(); }

/// What the values of one key look like. The first example that shows a trait decides it.
struct Survey {
  /// The depth of lists around a value; -1 until one is met.
  int depth = -1;
  /// The length of the first innermost list.
  std::int64_t width = 1;
  bool is_text = false;
  bool is_bool = false;
  bool written_whole = true;
  /// Of the outer lists: whether each is as long as its example, and whether they differ.
  bool as_long_as_steps = true;
  bool lengths_differ = false;
  std::int64_t length = -1;
  std::set<std::string> texts;
  std::set<std::int64_t> integers;

  void add(const Json& value, std::int64_t steps) {
    if (value.is_array()) {
      const std::int64_t count = std::ssize(value.items());
      as_long_as_steps = as_long_as_steps && count == steps;
      lengths_differ = lengths_differ || (length >= 0 && count != length);
      length = count;
    }
    visit(value, 0, 1);
  }

 private:
  void visit(const Json& value, int level, std::int64_t siblings) {
    if (value.is_array()) {
      for (const Json& item : value.items()) visit(item, level + 1, std::ssize(value.items()));
      return;
    }
    if (value.is_null()) return;
    if (value.is_object() || level > 2) fail<InputError>("expected numbers or labels, in lists at most two deep");
    if (depth < 0) {
      depth = level;
      width = siblings;
      is_text = value.is_string();
      is_bool = value.is_bool();
    }
    if (level == 2) return;
    if (value.is_string() != is_text) fail<InputError>("holds both strings and other values, such as ", excerpt(value));
    written_whole = written_whole && value.kind() != Json::Kind::real;
    if (value.is_integer()) integers.insert(value.as_integer());
    if (value.is_string()) texts.insert(value.as_string());
  }
};

Names labels_of(const Survey& survey) {
  if (survey.is_text) return {survey.texts.begin(), survey.texts.end()};
  if (survey.is_bool) return {"false", "true"};
  Names labels;
  if (!survey.integers.empty() && *survey.integers.begin() >= 0 && *survey.integers.rbegin() < max_direct_label) {
    for (std::int64_t label = 0; label <= *survey.integers.rbegin(); ++label) labels.push_back(std::to_string(label));
  } else {
    for (const std::int64_t label : survey.integers) labels.push_back(std::to_string(label));
  }
  return labels;
}

class JsonlReader : public Float64Reader {
 public:
  explicit JsonlReader(const Options& options)
      : options_(options),
        files_(options),
        inputs_(options.get("inputs", Names{"input"}, "The keys that hold the model's inputs.")),
        targets_(options.get("targets", Names{"target"}, "The keys that hold its targets.")),
        static_(options.get("static", Names(), "Inputs that have one row or label for the whole example.")),
        categories_(options.get("categories", Names(), "Keys whose whole numbers are tokens or labels, not amounts.")),
        labels_(
            options.get("labels", Names(),
                        "The classes of the only target, in order. By default, those of the training split, sorted.")),
        target_unit_(target_unit_option(options)),
        scale_(scale_option(options, "none")),
        batch_size_(batch_size_option(options)),
        shuffle_(options.get("shuffle", true, "Whether training takes the examples in a new order in each epoch.")) {
    check_names();
  }

  Dataset load_with(const DataContext& context, bool allows_float64) const override {
    CacheKey key(options_, {"batch_size", "shuffle"}, files_.all_paths(context));
    key.settings["allows_float64"] = allows_float64;
    const auto make = [&](const DataContext& given) { return examples_of(given, allows_float64); };
    return SplitFiles::dataset_of(cached(key, context, make), [&](Examples examples, SplitFiles::Part part) {
      const bool shuffles = shuffle_ && part == SplitFiles::train;
      return batched(std::move(examples), batch_size_, shuffles ? std::optional(context.seed) : std::nullopt);
    });
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    if (!target_unit_ || purpose == Purpose::predict)
      return read_json_lines(path, *context.fitted, purpose, batch_size_);
    const JsonLines file({path});
    if (file.lines().empty()) fail<InputError>(path, ": the file holds no examples");
    return batched(labelled_examples(file.lines(), *context.fitted, context), batch_size_);
  }

 private:
  EncodedParts<Examples> examples_of(const DataContext& context, bool allows_float64) const {
    const auto read_files = [&](SplitFiles::Part origin, const Signature& /*signature*/, bool /*fits*/) {
      return std::make_unique<JsonLines>(files_.paths(origin, context));
    };
    const auto encode = [&](const std::unique_ptr<JsonLines>& all, SplitFiles::Part part, Signature& signature,
                            bool fits) {
      const auto [begin, end] = files_.range(part, all->lines().size(), "examples");
      const std::span<const JsonLines::Line> lines = all->lines().subspan(begin, end - begin);
      if (fits) signature = infer_signature(lines, context);
      Examples examples = labelled_examples(lines, fits ? with_all_float64(signature) : signature, context);
      if (fits) fit_scalers(signature, examples, allows_float64, context);
      return examples;
    };
    return files_.encode_parts(context, read_files, encode);
  }

  Examples labelled_examples(std::span<const JsonLines::Line> lines, const Signature& signature,
                             const DataContext& context) const {
    if (!target_unit_) return read_examples(lines, signature, Purpose::evaluate);
    Examples examples = read_examples(lines, signature, Purpose::predict);
    examples.columns.push_back({.field = signature.targets.at(0), .is_target = true});
    add_transcripts(examples, read_transcripts(lines, targets_[0], *target_unit_), context);
    return examples;
  }

  Names keys() const {
    Names all = inputs_;
    all.insert(all.end(), targets_.begin(), targets_.end());
    return all;
  }

  void check_names() const {
    const Names all = keys();
    if (inputs_.empty() || targets_.empty()) options_.fail(inputs_.empty() ? "inputs" : "targets", "may not be empty");
    for (const std::string& key : all) {
      if (std::ranges::count(all, key) > 1)
        options_.fail(has(targets_, key) ? "targets" : "inputs", in_quotes(key) + " is named twice");
    }
    for (const std::string& key : static_) {
      if (!has(inputs_, key))
        options_.fail("static", message(in_quotes(key), " is not an input; ", suggestion(key, inputs_)));
    }
    for (const std::string& key : categories_) {
      if (!has(all, key))
        options_.fail("categories", message(in_quotes(key), " is not an input or a target; ", suggestion(key, all)));
    }
    if (target_unit_ && targets_.size() > 1) options_.fail("target_unit", "is for data with one target");
    if (!labels_.empty() && targets_.size() > 1) options_.fail("labels", "is for data with one target");
    if (std::set(labels_.begin(), labels_.end()).size() < labels_.size())
      options_.fail("labels", "holds a label twice");
  }

  Signature infer_signature(std::span<const JsonLines::Line> lines, const DataContext& context) const {
    const Names all = target_unit_ ? inputs_ : keys();
    std::vector<Survey> surveys(all.size());
    std::set<std::int64_t> lengths;
    for (const JsonLines::Line& line : lines) {
      const Json object = line.parse();
      std::int64_t steps = -1;
      for (std::size_t i = 0; i < all.size(); ++i) {
        const Json& value = line.value(object, all[i]);
        if (steps < 0 && i < inputs_.size() && !has(static_, all[i]) && value.is_array())
          steps = std::ssize(value.items());
        try {
          surveys[i].add(value, steps);
        } catch (const InputError& error) {
          fail<InputError>(line.location(), ": ", in_quotes(all[i]), ": ", error.what());
        }
      }
      lengths.insert(steps);
    }
    Signature signature;
    if (lengths.size() == 1 && *lengths.begin() > 0) LengthDetails{.steps = *lengths.begin()}.write(signature);
    LabelDetails label_details;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const Survey& survey = surveys[i];
      const std::string location = message(lines.front().location(), ": ", in_quotes(all[i]));
      if (survey.depth < 0) fail<InputError>(location, " is null or empty here and in every other training example");
      const bool is_input = i < inputs_.size();
      const Field field = is_input ? input_field(all[i], survey, location) : target_field(all[i], survey, context);
      if (field.shape.empty() && (survey.depth > (field.per_step() ? 1 : 0) || field.labels.empty())) {
        fail<InputError>(location, ": expected a label (a string or a whole number) for each ",
                         field.per_step() ? "step" : "example");
      }
      (is_input ? signature.inputs : signature.targets).push_back(field);
      if (!is_input && field.is_label() && !survey.is_text && labels_.empty())
        label_details.unquoted.push_back(field.name);
    }
    label_details.write(signature);
    if (target_unit_) {
      add_transcript_field(signature, targets_[0], *target_unit_, read_transcripts(lines, targets_[0], *target_unit_),
                           labels_);
    }
    return signature;
  }

  static Field make_field(const std::string& name, const Survey& survey, bool per_step, bool is_label) {
    Field field{.name = name, .steps = per_step ? "steps" : "", .ragged = per_step};
    if (is_label) {
      field.labels = labels_of(survey);
    } else {
      field.shape = {survey.depth > (per_step ? 1 : 0) ? survey.width : 1};
    }
    return field;
  }

  Field input_field(const std::string& name, const Survey& survey, const std::string& location) const {
    const bool per_step = !has(static_, name);
    if (per_step && survey.depth == 0) {
      fail<InputError>(
          location,
          R"(: expected a list with an item for each step; name it in "static" if it has one value for the whole example)");
    }
    Field field = make_field(name, survey, per_step, (survey.is_text && survey.depth < 2) || has(categories_, name));
    if (per_step && survey.is_text && field.is_label() && !has(field.labels, std::string(unknown_token)))
      field.labels.emplace_back(unknown_token);
    return field;
  }

  Field target_field(const std::string& name, const Survey& survey, const DataContext& context) const {
    const bool looks_like_labels = survey.written_whole && (survey.depth == 0 || survey.as_long_as_steps);
    const bool is_label =
        has(categories_, name) || !labels_.empty() ||
        (survey.depth < 2 && (survey.is_text || context.takes_labels(name).value_or(looks_like_labels)));
    // A flat list of numbers is one row, unless only the steps explain its lengths.
    const bool per_step =
        survey.depth == 2 || (survey.depth == 1 && (is_label || (survey.as_long_as_steps && survey.lengths_differ)));
    Field field = make_field(name, survey, per_step, is_label);
    if (!labels_.empty()) field.labels = labels_;
    return field;
  }

  void fit_scalers(Signature& signature, Examples& examples, bool allows_float64, const DataContext& context) const {
    auto column = examples.columns.begin();
    for (Field& field : signature.inputs) fit_scaler(signature, field, *column++, scale_, allows_float64, context);
    for (Field& field : signature.targets) {
      // To a loss that could take labels, numbers are probabilities.
      const bool holds_amounts = context.takes_labels(field.name) == std::optional(false);
      fit_scaler(signature, field, *column++, holds_amounts ? scale_ : "none", allows_float64, context);
    }
  }

  Options options_;
  SplitFiles files_;
  Names inputs_;
  Names targets_;
  Names static_;
  Names categories_;
  Names labels_;
  std::optional<std::string> target_unit_;
  std::string scale_;
  std::int64_t batch_size_;
  bool shuffle_;
};

}  // namespace

std::unique_ptr<Reader> make_jsonl_reader(const Options& options) { return std::make_unique<JsonlReader>(options); }

}  // namespace gyre
