// The "numpy" reader.
#include "numpy/numpy.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/arrays/sequences.hpp"
#include "data/files/text_file.hpp"
#include "data/readers.hpp"
#include "data/table/cells.hpp"

namespace gyre {
namespace {

using Names = std::vector<std::string>;

struct Array {
  ArrayView values;
  /// The file, with the array's name if it has several.
  std::string location;
  /// What `values` reads, if it is from a file.
  std::shared_ptr<const LargeVector<char>> bytes{};
};

Array array_in(LargeVector<char> npy, const std::string& location) {
  auto bytes = std::make_shared<const LargeVector<char>>(std::move(npy));
  return {view_npy(view_of(*bytes), location), location, bytes};
}

LargeVector<double> numbers_in(const Array& array) {
  LargeVector<double> numbers;
  array.values.for_each_part(1, [&](const Tensor& part) { numbers.append(part.cast(float64).values<double>()); });
  return numbers;
}

bool names_archive(const std::string& path) { return ascii_lower_case(path).ends_with(".npz"); }

/// The first file beside an .npy file that has one of `names` in the place of one of `words`. Empty if there is none.
std::string npy_beside(const std::string& path, const Names& words, const Names& names) {
  for (const std::string& name : names) {
    for (const std::string& word : words) {
      std::string other = with_word_replaced(path, word, name);
      if (!other.empty() && std::filesystem::exists(other)) return other;
    }
  }
  return {};
}

/// The arrays of an .npz file, or an .npy file and those beside it whose names differ by a word.
class ArraySource {
 public:
  ArraySource(std::string path, SplitFiles::Part part, Names input_names)
      : path_(std::move(path)), part_(part), input_names_(std::move(input_names)) {
    if (!is_archive()) return;
    archive_ = read_large_file(path_);
    const auto list = [&](const std::string& name) {
      members_.push_back(name);
      return false;
    };
    unpack_npz(view_of(archive_), path_, list, {}, {});
  }

  Array input() const {
    if (!is_archive()) return npy(path_);
    return members_.size() == 1 ? member(members_[0]) : required(input_names_, "input");
  }

  Array required(const Names& names, const std::string& option) const {
    std::optional<Array> array = find(names);
    if (array) return std::move(*array);
    if (is_archive()) {
      fail<InputError>(path_, ": no array is named ", in_quotes(names[0]), "; give its name in ", in_quotes(option),
                       ": ", suggestion(names[0], members_));
    }
    fail<InputError>(
        path_, ": no file beside it has its name with ", in_quotes(names[0]), " for ", in_quotes(input_names_[0]),
        R"(; name the files such as x_train.npy and y_train.npy, or give those words in "input" and "target")");
  }

  std::optional<Array> find(const Names& names) const {
    if (!is_archive()) {
      const std::string path = npy_beside(path_, input_names_, names);
      return path.empty() ? std::nullopt : std::optional(npy(path));
    }
    for (const std::string& name : names) {
      for (const std::string& form : forms_of(name)) {
        if (const int position = find_name(members_, form); position >= 0) return member(members_[position]);
      }
    }
    return {};
  }

 private:
  bool is_archive() const { return names_archive(path_); }

  /// One file may hold all splits, as x_train and x_test.
  Names forms_of(const std::string& name) const {
    Names forms{name};
    for (const std::string& part : part_ == SplitFiles::valid ? Names{"valid", "val"} : Names{SplitFiles::names[part_]})
      forms.insert(forms.end(), {message(name, '_', part), message(part, '_', name)});
    return forms;
  }

  static Array npy(const std::string& path) { return array_in(read_unpacked(path), path); }

  Array member(const std::string& name) const {
    LargeVector<char> bytes;
    unpack_npz(
        view_of(archive_), path_, [&](const std::string& other) { return other == name; },
        [&](std::string_view piece) { bytes.append(piece); }, [](const std::string& /*name*/) {});
    return array_in(std::move(bytes), message(path_, ": ", in_quotes(name)));
  }

  std::string path_;
  SplitFiles::Part part_;
  Names input_names_;
  LargeVector<char> archive_;
  Names members_;
};

void require_float32_range(const Array& array) {
  array.values.for_each_part(1, [&](const Tensor& part) {
    if (std::ranges::any_of(part.cast(float32).values<float>(), [](float value) { return std::isinf(value); }))
      fail<InputError>(array.location, ": holds a number that is infinite, or too large for float32");
  });
}

/// Whether no element loses a digit.
bool fits_float32(const ArrayView& array) {
  const auto fits = [](double exact) { return std::isnan(exact) || static_cast<float>(exact) == exact; };
  bool all_fit = true;
  if (array.dtype() == float32) return true;
  array.for_each_part(1, [&](const Tensor& part) {
    all_fit = all_fit && std::ranges::all_of(part.cast(float64).values<double>(), fits);
  });
  return all_fit;
}

LargeVector<std::int64_t> lengths_of(const std::optional<Array>& array, std::int64_t count, std::int64_t steps) {
  if (!array) return LargeVector<std::int64_t>(count, steps);
  const LargeVector<double> lengths = numbers_in(*array);
  const auto is_length = [&](double value) {
    return value >= 0 && value <= static_cast<double>(steps) && value == std::floor(value);
  };
  if (std::ssize(lengths) != count || !std::ranges::all_of(lengths, is_length))
    fail<InputError>(array->location, ": expected ", count, " lengths from 0 to ", steps);
  return {lengths.begin(), lengths.end()};
}

/// The position of the 1 in each row, if all rows are one-hot.
std::optional<LargeVector<double>> hot_positions(const LargeVector<double>& values, std::int64_t width) {
  LargeVector<double> positions;
  for (const auto* row = values.begin(); row != values.end(); row += width) {
    if (std::count(row, row + width, 1) != 1 || std::count(row, row + width, 0) != width - 1) return {};
    positions.push_back(static_cast<double>(std::find(row, row + width, 1) - row));
  }
  return positions;
}

/// The positions in an array of targets that are not padding.
LargeVector<std::int64_t> real_positions(const Sequences& file, std::int64_t steps, std::int64_t width) {
  LargeVector<std::int64_t> positions;
  const bool per_step = file.target.per_step();
  for (std::int64_t example = 0; example < std::ssize(file); ++example) {
    for (std::int64_t i = 0; i < (per_step ? file.steps(example) : 1) * width; ++i)
      positions.push_back(example * (per_step ? steps : 1) * width + i);
  }
  return positions;
}

void add_targets(Sequences& file, const Array& array, std::int64_t steps, std::optional<bool> wants_labels) {
  Sizes shape = array.values.shape();
  const auto refuse = [&](const char* expected) {
    fail<InputError>(array.location, ": has the shape ", array.values.shape(), ", but ", file.size(), " examples of ",
                     steps, " steps need ", expected);
  };
  if (shape.empty() || shape.size() > 3 || shape[0] != std::ssize(file) || array.values.size() == 0)
    refuse("a target each");
  const bool is_real = array.values.dtype() == float32 || array.values.dtype() == float64;
  const bool labels = wants_labels.value_or(!is_real && (shape.size() == 1 || shape.back() == 1));
  if (!labels) require_float32_range(array);
  LargeVector<double> values = numbers_in(array);
  if (labels && shape.size() > 1) {
    std::optional<LargeVector<double>> positions = shape.back() == 1 ? values : hot_positions(values, shape.back());
    if (positions) shape.pop_back();
    if (positions) values = std::move(*positions);
  }
  const bool per_step = shape.size() > (labels ? 1 : 2);
  if (labels && (shape.size() > 2 || (per_step && shape[1] != steps)))
    refuse("classes as [examples] or [examples, steps], or one-hot");
  if (per_step && shape[1] != steps) refuse("numbers as [examples], [examples, width] or [examples, steps, width]");
  const std::int64_t width = labels || shape.size() == 1 ? 1 : shape.back();
  file.target = {
      .name = "target", .steps = per_step ? "steps" : "", .ragged = per_step, .shape = labels ? Sizes() : Sizes{width}};
  for (const std::int64_t position : real_positions(file, steps, width)) {
    const double value = values[position];
    if (!labels || std::isnan(value)) {
      file.targets.push_back(value);
    } else if (value == std::floor(value) && std::abs(value) < 1e15) {
      file.add_label(std::to_string(std::llround(value)));
    } else {
      fail<InputError>(array.location, ": the loss needs classes, but ", value, " is not a whole number; use mse");
    }
  }
}

class NumpyReader final : public SequenceReader {
 public:
  explicit NumpyReader(const Options& options)
      : SequenceReader(options, /*of_images=*/false),
        input_(names(options, "input",
                     "The name of the inputs' array, or the word in an .npy file's name. By default x, input, "
                     "features, data or images.",
                     {"x", "X", "input", "inputs", "features", "data", "images"})),
        target_(names(options, "target", "The same for the targets. By default y, target or labels.",
                      {"y", "Y", "target", "targets", "label", "labels"})),
        channels_first_(
            options.get("channels_first", false,
                        "Whether inputs are [examples, channels, steps], and not [examples, steps, channels].")) {}

 private:
  static Names names(const Options& options, const char* key, const char* help, const Names& usual) {
    const std::optional<std::string> name = options.optional<std::string>(key, help);
    return name ? Names{*name} : usual;
  }

  Names files_beside(const std::string& path) const override {
    if (names_archive(path)) return {};
    Names paths{npy_beside(path, input_, target_), npy_beside(path, input_, {"lengths"})};
    std::erase(paths, "");
    return paths;
  }

  Sequences read_file(const Request& request) const override {
    const ArraySource source(request.path, request.part, input_);
    const Array input = source.input();
    const Sizes& shape = input.values.shape();
    if (shape.size() < 2 || input.values.size() == 0 || (channels_first_ && shape.size() != 3)) {
      fail<InputError>(
          input.location, ": has the shape ", shape, "; expected ",
          channels_first_ ? "[examples, channels, steps]" : "[examples, steps, channels] or [examples, steps]");
    }
    Sequences file;
    file.path = request.path;
    file.input.shape = shape.size() == 2 ? Sizes{1}
                       : channels_first_ ? Sizes{shape[1]}
                                         : Sizes(shape.begin() + 2, shape.end());
    const std::int64_t steps = shape[channels_first_ ? 2 : 1];
    const std::int64_t width = input.values.size() / shape[0] / steps;
    require_float32_range(input);
    const LargeVector<std::int64_t> lengths = lengths_of(source.find({"lengths"}), shape[0], steps);
    const auto add_examples = [&]<class T>(LargeVector<T>& values) {
      values.reserve(input.values.size());
      input.values.for_each_part(steps * width, [&](const Tensor& part) {
        const Tensor numbers = part.cast(dtype_of<T>);
        for (std::int64_t first = 0; first < numbers.size(); first += steps * width) {
          const T* example = numbers.values<T>().data() + first;
          const std::int64_t length = lengths[file.size()];
          T* out = values.extend(length * width);
          for (std::int64_t step = 0; step < length; ++step) {
            for (std::int64_t i = 0; i < width; ++i)
              *out++ = example[channels_first_ ? i * steps + step : step * width + i];
          }
          file.end_example();
        }
      });
    };
    if (fits_float32(input.values)) {
      add_examples(file.values);
    } else {
      add_examples(file.exact);
    }
    if (request.needs_targets) add_targets(file, source.required(target_, "target"), steps, request.labels);
    return file;
  }

  Names input_;
  Names target_;
  bool channels_first_;
};

}  // namespace

std::unique_ptr<Reader> make_numpy_reader(const Options& options) { return std::make_unique<NumpyReader>(options); }

}  // namespace gyre
