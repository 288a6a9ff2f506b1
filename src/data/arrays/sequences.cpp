#include "data/arrays/sequences.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <set>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/classes.hpp"
#include "data/labelled.hpp"
#include "data/missing.hpp"
#include "data/scaler.hpp"
#include "data/storage/cache.hpp"

namespace gyre {
namespace {

using Chosen = LargeVector<std::pair<const Sequences*, std::size_t>>;

bool is_nan(double value) { return std::isnan(value); }

std::int64_t size_of(const Sizes& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::span<const double> targets_of(const Sequences& file, std::size_t example) {
  const std::int64_t width = size_of(file.target.shape);
  if (!file.target.per_step()) return std::span(file.targets).subspan(example * width, width);
  return std::span(file.targets).subspan(file.first_steps[example] * width, file.steps(example) * width);
}

/// Where the example's inputs start among the file's values.
std::int64_t first_input(const Sequences& file, std::size_t example) {
  return size_of(file.input.shape) *
         (file.input.per_step() ? file.first_steps[example] : static_cast<std::int64_t>(example));
}

void require_form(const Sequences& file, const Field& found, const Field& wanted) {
  const auto form = [](const Field& field) {
    return message(field.shape.empty() ? "a class" : message("numbers of shape ", field.shape), " for each ",
                   field.per_step() ? "step" : "example");
  };
  if (form(found) != form(wanted))
    fail<InputError>(file.path, ": the ", found.name, " has ", form(found), ", but training has ", form(wanted));
}

void require_forms(const Chosen& chosen, const Signature& signature, Reader::Purpose purpose) {
  const Sequences* checked = nullptr;
  const std::optional<std::int64_t> steps = LengthDetails::read(signature).steps;
  for (const auto& [file, example] : chosen) {
    if (steps && file->steps(example) != *steps)
      fail<InputError>(file->location(example), ": has ", file->steps(example), " steps, but training has ", *steps);
    if (std::exchange(checked, file) == file) continue;
    require_form(*file, file->input, signature.inputs.at(0));
    if (purpose == Reader::Purpose::evaluate) require_form(*file, file->target, signature.targets.at(0));
  }
}

/// Of each element of a step, with its values rounded to `Held`.
template <class Held>
std::vector<double> input_means(const Chosen& chosen, std::size_t width) {
  std::vector<double> means(width);
  std::vector<double> counts(width);
  for (const auto& [file, example] : chosen) {
    const std::int64_t end = first_input(*file, example + 1);
    for (std::int64_t i = first_input(*file, example); i < end; ++i) {
      const auto value = static_cast<Held>(file->value(i));
      if (!is_nan(value)) means[i % width] += (value - means[i % width]) / ++counts[i % width];
    }
  }
  return means;
}

Signature signature_of(const Chosen& chosen, bool needs_means) {
  const auto& [first, first_example] = chosen.front();
  Signature signature{.inputs = {first->input}, .targets = {first->target}};
  if (first->input.per_step() && !first->input.ragged)
    LengthDetails{.steps = first->steps(first_example)}.write(signature);
  require_forms(chosen, signature, Reader::Purpose::evaluate);
  if (needs_means) ImputationDetails{input_means<float>(chosen, size_of(first->input.shape))}.write(signature);
  if (!first->target.shape.empty()) return signature;
  std::set<std::string> seen;
  for (const auto& [file, example] : chosen) {
    for (const double position : targets_of(*file, example)) {
      if (!is_nan(position)) seen.insert(file->classes[static_cast<std::size_t>(position)]);
    }
  }
  if (seen.size() < 2) fail<InputError>(first->path, ": the training split has fewer than two classes");
  signature.targets[0].labels.assign(seen.begin(), seen.end());
  sort_classes(signature.targets[0].labels);
  return signature;
}

/// Adds examples to a data set, with their missing inputs dealt with.
class Encoder {
 public:
  Encoder(const Signature& signature, Reader::Purpose purpose, const std::string& missing)
      : examples(signature, purpose), missing_(missing), width_(examples.columns[0].row_size()) {
    means_ = ImputationDetails::read(signature).means.value_or(std::vector<double>());
    means_.resize(width_);
    row_.resize(width_);
  }

  void add(const Sequences& file, std::size_t example) {
    const bool has_targets = examples.columns.size() > 1;
    if (has_targets && std::exchange(file_, &file) != &file)
      classes_ = class_positions(file.classes, examples.columns[1].field.labels);
    std::int64_t kept = 0;
    for (std::int64_t step = 0; step < file.steps(example); ++step) {
      if (!add_step(file, example, step)) continue;
      ++kept;
      if (has_targets && file.target.per_step()) add_target(file, example, step);
    }
    if (has_targets && !file.target.per_step()) add_target(file, example, 0);
    examples.end_example(kept);
  }

  Examples examples;

 private:
  bool add_step(const Sequences& file, std::size_t example, std::int64_t step) {
    const std::int64_t first = first_input(file, example) + step * std::ssize(row_);
    for (std::int64_t i = 0; i < std::ssize(row_); ++i) {
      const double value = file.value(first + i);
      if (!is_nan(value)) {
        row_[i] = value;
      } else if (missing_ == "error") {
        fail<InputError>(file.location(example), ": an input is missing at step ", step, missing_remedy);
      } else if (missing_ == "drop") {
        return false;
      } else if (missing_ != "previous" || step == 0) {
        row_[i] = means_[i];
      }
    }
    for (const double value : row_) examples.columns[0].add_number(value);
    return true;
  }

  void add_target(const Sequences& file, std::size_t example, std::int64_t step) {
    Examples::Column& column = examples.columns[1];
    const auto row = targets_of(file, example).subspan(step * column.row_size(), column.row_size());
    if (!column.field.is_label()) {
      for (const double value : row) column.add_number(value);
    } else if (is_nan(row[0])) {
      column.labels.push_back(Field::missing_label);
    } else if (const auto position = static_cast<std::size_t>(row[0]); classes_[position] >= 0) {
      column.labels.push_back(classes_[position]);
    } else {
      fail<InputError>(file.location(example), ": the class ", in_quotes(file.classes[position]),
                       " is not in the training split; ", suggestion(file.classes[position], column.field.labels));
    }
  }

  const std::string& missing_;
  std::size_t width_;
  std::vector<double> means_;
  /// The last step that was read, with its missing values filled in.
  std::vector<double> row_;
  const Sequences* file_ = nullptr;
  std::vector<int> classes_;
};

}  // namespace

std::string Sequences::location(std::size_t example) const {
  return lines.empty() ? message(path, ": example ", example) : message(path, ':', lines[example]);
}

void Sequences::end_example() {
  const std::int64_t width = size_of(input.shape);
  const auto end_in = [&](auto& all) {
    while (std::ssize(all) > first_steps.back() * width && std::ranges::all_of(std::span(all).last(width), is_nan))
      all.resize(all.size() - width);
    return std::ssize(all) / width;
  };
  first_steps.push_back(exact.empty() ? end_in(values) : end_in(exact));
}

void Sequences::add_label(const std::string& name) {
  const auto [entry, is_new] = class_positions_.try_emplace(name, classes.size());
  if (is_new) classes.push_back(name);
  targets.push_back(static_cast<double>(entry->second));
}

SequenceReader::SequenceReader(const Options& options, bool of_images)
    : options_(options),
      files_(options),
      of_images_(of_images),
      missing_(of_images ? "error" : missing_option(options)),
      scale_(scale_option(options, "standard")),
      batch_size_(batch_size_option(options)),
      shuffle_(options.get("shuffle", true, "Whether training takes the examples in a new order in each epoch.")) {}

Dataset SequenceReader::load_with(const DataContext& context, bool allows_float64) const {
  const std::vector<std::string> paths = files_.all_paths(context);
  CacheKey key(options_, {"batch_size", "shuffle"}, paths);
  for (const std::string& path : paths) std::ranges::move(files_beside(path), std::back_inserter(key.sources));
  key.settings["allows_float64"] = allows_float64;
  const auto make = [&](const DataContext& given) { return examples_of(given, allows_float64); };
  return SplitFiles::dataset_of(cached(key, context, make), [&](Examples examples, SplitFiles::Part part) {
    const bool shuffles = shuffle_ && part == SplitFiles::train;
    return batched(std::move(examples), batch_size_, shuffles ? std::optional(context.seed) : std::nullopt);
  });
}

EncodedParts<Examples> SequenceReader::examples_of(const DataContext& context, bool allows_float64) const {
  const auto read_files = [&](SplitFiles::Part origin, const Signature& signature, bool fits) {
    const auto labels = fits ? context.takes_labels("target") : signature.targets.at(0).is_label();
    std::vector<Sequences> files;
    for (const std::string& path : files_.paths(origin, context))
      files.push_back(read_file({path, origin, true, labels}));
    return files;
  };
  const auto encode_part = [&](const std::vector<Sequences>& files, SplitFiles::Part part, Signature& signature,
                               bool fits) {
    const Chosen chosen = share(files, part);
    if (fits) signature = signature_of(chosen, missing_ == "mean" || missing_ == "previous");
    const auto first_encoding = [&] {
      // Images and arrays of float32 are large, and have no more digits to keep.
      const bool has_digits = std::ranges::any_of(files, [](const Sequences& file) { return !file.exact.empty(); });
      if (has_digits) return encode(chosen, with_all_float64(signature), Purpose::evaluate);
      Signature form = signature;
      if (!form.targets[0].is_label()) set_float64(form, form.targets[0].name);
      return encode(chosen, form, Purpose::evaluate);
    };
    Examples examples = fits ? first_encoding() : encode(chosen, signature, Purpose::evaluate);
    if (fits) fit_scalers(signature, examples, allows_float64, context);
    if (fits && examples.columns[0].is_float64 && ImputationDetails::read(signature).means) {
      // The mean that filled the gaps was rounded to float32.
      ImputationDetails{input_means<double>(chosen, size_of(signature.inputs[0].shape))}.write(signature);
      examples = encode(chosen, signature, Purpose::evaluate);
      fit_scaler(signature.inputs[0], examples.columns[0].exact, scale_, allows_float64, context);
    }
    return examples;
  };
  return files_.encode_parts(context, read_files, encode_part);
}

std::shared_ptr<const Split> SequenceReader::read(const std::string& path, Purpose purpose,
                                                  const DataContext& context) const {
  const Sequences file =
      read_file({path, SplitFiles::test, purpose == Purpose::evaluate, context.fitted->targets.at(0).is_label()});
  Chosen all;
  for (std::size_t example = 0; example < file.size(); ++example) all.push_back({&file, example});
  return batched(encode(all, *context.fitted, purpose), batch_size_);
}

Chosen SequenceReader::share(const std::vector<Sequences>& files, SplitFiles::Part part) const {
  Chosen all;
  LargeVector<std::string_view> labels;
  for (const Sequences& file : files) {
    const bool by_class = file.target.shape.empty() && !file.target.per_step();
    for (std::size_t i = 0; i < file.size(); ++i) {
      all.push_back({&file, i});
      labels.push_back({});
      if (by_class && !is_nan(file.targets[i])) labels.back() = file.classes[static_cast<std::size_t>(file.targets[i])];
    }
  }
  Chosen chosen;
  for (const std::size_t i : share_of_each_class(labels, files_, part)) chosen.push_back(all[i]);
  return chosen;
}

Examples SequenceReader::encode(const Chosen& chosen, const Signature& signature, Purpose purpose) const {
  require_forms(chosen, signature, purpose);
  Encoder encoder(signature, purpose, missing_);
  std::size_t size = 0;
  for (const auto& [file, example] : chosen) size += first_input(*file, example + 1) - first_input(*file, example);
  Examples::Column& input = encoder.examples.columns[0];
  input.exact.reserve(input.is_float64 ? size : 0);
  input.numbers.reserve(input.is_float64 ? 0 : size);
  for (const auto& [file, example] : chosen) encoder.add(*file, example);
  return std::move(encoder.examples);
}

void SequenceReader::fit_scalers(Signature& signature, Examples& examples, bool allows_float64,
                                 const DataContext& context) const {
  Field& input = signature.inputs[0];
  Field fitted{.name = input.name, .shape = of_images_ ? Sizes{1} : input.shape};
  fit_scaler(signature, fitted, examples.columns[0], scale_, allows_float64, context);
  for (std::size_t i = 0; i < static_cast<std::size_t>(input.width()) && !fitted.scale.empty(); ++i) {
    input.offset.push_back(fitted.offset[i % fitted.offset.size()]);
    input.scale.push_back(fitted.scale[i % fitted.scale.size()]);
  }
  // To a loss that could take labels, numbers are probabilities.
  const bool holds_amounts = context.takes_labels("target") == std::optional(false);
  fit_scaler(signature, signature.targets[0], examples.columns[1], holds_amounts ? scale_ : "none", allows_float64,
             context);
}

std::string with_word_replaced(const std::string& path, const std::string& from, const std::string& to) {
  std::string name = std::filesystem::path(path).filename().string();
  const auto is_letter = [&](std::size_t at) {
    return at < name.size() && ((name[at] >= 'a' && name[at] <= 'z') || (name[at] >= 'A' && name[at] <= 'Z'));
  };
  for (std::size_t at = name.find(from); at != std::string::npos; at = name.find(from, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + from.size()))
      return std::filesystem::path(path).replace_filename(name.replace(at, from.size(), to)).string();
  }
  return {};
}

}  // namespace gyre
