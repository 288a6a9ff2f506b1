#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "data/examples.hpp"
#include "train/example_split.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_labels = 10'000'000;

/// A tensor of `ExampleTensors`, seen as `[steps, examples, width]`.
struct Given {
  Given(const std::string& name, const Tensor& tensor) : field{.name = name}, values(tensor) {
    const bool labels = !is_floating(tensor.dtype());
    const Sizes& shape = tensor.shape();
    const bool one_per_example =
        tensor.rank() == 1 || (tensor.rank() == 2 && (!labels || (is_target() && shape[1] == 1)));
    if (tensor.size() == 0 || (!one_per_example && tensor.rank() != (labels ? 2 : 3))) {
      fail<InputError>("The ", name, "s cannot be ", tensor, ". See gyre::ExampleTensors for the shapes.");
    }
    if (one_per_example) field.steps.clear();
    steps = one_per_example ? 1 : shape[0];
    examples = shape[one_per_example ? 0 : 1];
    width = tensor.size() / steps / examples;
    if (!labels) field.shape = {width};
    values = tensor.cast(labels ? int64 : float32);
  }

  bool is_target() const { return field.name == "target"; }
  bool has_labels() const { return values.dtype() == int64; }

  /// Without steps, only the example's one row is visited.
  template <class Visit>
  void for_each_position(std::int64_t example, std::int64_t length, const Visit& visit) const {
    for (std::int64_t step = 0; step < (field.per_step() ? length : 1); ++step) {
      const std::int64_t start = (step * examples + example) * width;
      for (std::int64_t i = start; i < start + width; ++i) visit(static_cast<std::size_t>(i));
    }
  }

  Field field;
  Tensor values;
  std::int64_t steps = 1;
  std::int64_t examples = 0;
  std::int64_t width = 1;
};

std::vector<std::int64_t> lengths_of(const Given& inputs, const std::optional<Tensor>& lengths) {
  std::vector<std::int64_t> all(static_cast<std::size_t>(inputs.examples), inputs.steps);
  if (!lengths) return all;
  if (!inputs.field.per_step()) fail<InputError>("There are lengths, but the inputs are no sequences");
  if (!is_integer(lengths->dtype()) || lengths->size() != inputs.examples) {
    fail<InputError>("The lengths must be ", inputs.examples, " integers, not ", *lengths);
  }
  all = lengths->to_vector<std::int64_t>();
  for (const std::int64_t length : all) {
    if (length < 0 || length > inputs.steps)
      fail<InputError>("The length ", length, " is not from 0 to ", inputs.steps);
  }
  return all;
}

void require_fit(const Given& given, const Field& wanted, const Given& inputs) {
  if (wanted.per_step() != given.field.per_step() || wanted.shape != given.field.shape ||
      wanted.is_label() != given.has_labels()) {
    fail<InputError>("The ", given.field.name, "s ", given.values, " are not of the training set's kind and width");
  }
  if (given.examples != inputs.examples) {
    fail<InputError>("There are inputs for ", inputs.examples, " examples, and targets for ", given.examples);
  }
  if (given.field.per_step() && (given.steps != inputs.steps || !inputs.field.per_step())) {
    fail<InputError>("The targets have ", given.steps, " steps, and the inputs ", inputs.steps);
  }
}

void append_example(Examples::Column& column, const Given& given, std::int64_t example, std::int64_t length) {
  const auto refuse = [&](auto value, const std::string& rule) {
    fail<InputError>("Example ", example, " (counted from 0) has the ", given.field.name, ' ', value, rule);
  };
  given.for_each_position(example, length, [&](std::size_t position) {
    if (given.has_labels()) {
      const std::int64_t label = given.values.values<std::int64_t>()[position];
      const bool missing = column.is_target && label == Field::missing_label;
      if (!missing && (label < 0 || label >= column.field.width())) {
        refuse(label, message(", which is not from 0 to ", column.field.width() - 1));
      }
      column.labels.push_back(static_cast<std::int32_t>(label));
    } else {
      const float number = given.values.values<float>()[position];
      if (!std::isfinite(number) && !(column.is_target && std::isnan(number))) refuse(double{number}, {});
      column.numbers.push_back(number);
    }
  });
}

Examples examples_of(const std::vector<Given>& tensors, const std::optional<Tensor>& given_lengths,
                     const Signature& signature) {
  Examples examples(signature, tensors.size() == 1 ? Reader::Purpose::predict : Reader::Purpose::evaluate);
  if (examples.columns.size() != tensors.size()) fail<InputError>("The model has several inputs");
  const std::vector<std::int64_t> lengths = lengths_of(tensors.front(), given_lengths);
  if (given_lengths && !signature.inputs.front().ragged) {
    fail<InputError>("The training set had no lengths, so the model takes none");
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) require_fit(tensors[i], examples.columns[i].field, tensors.front());
  for (const std::int64_t length : lengths) {
    for (std::size_t i = 0; i < tensors.size(); ++i)
      append_example(examples.columns[i], tensors[i], examples.size(), length);
    examples.end_example(length);
  }
  return examples;
}

std::vector<Given> tensors_of(const ExampleTensors& examples) {
  return {Given("input", examples.inputs), Given("target", examples.targets)};
}

/// Adds the labels that the examples' real steps call for.
void add_labels(Field& field, const Given& given, const std::vector<std::int64_t>& lengths) {
  if (!given.has_labels()) return;
  std::int64_t largest = 0;
  for (std::int64_t example = 0; example < std::min(given.examples, std::ssize(lengths)); ++example) {
    const std::int64_t length = std::min(given.steps, lengths[static_cast<std::size_t>(example)]);
    given.for_each_position(example, length, [&](std::size_t position) {
      largest = std::max(largest, given.values.values<std::int64_t>()[position]);
    });
  }
  if (largest >= max_labels) fail<InputError>("The ", field.name, ' ', largest, " is not below ", max_labels);
  while (std::ssize(field.labels) <= largest) field.labels.push_back(std::to_string(field.labels.size()));
}

Signature signature_of(const std::vector<ExampleTensors>& sets) {
  std::vector<Field> fields;
  for (const ExampleTensors& set : sets) {
    const std::vector<Given> tensors = tensors_of(set);
    if (fields.empty()) fields = {tensors[0].field, tensors[1].field};
    for (std::size_t i = 0; i < fields.size(); ++i) {
      if (fields[i].shape.empty()) add_labels(fields[i], tensors[i], lengths_of(tensors[0], set.lengths));
      if (set.lengths && fields[i].per_step()) fields[i].ragged = true;
    }
  }
  return {.inputs = {fields[0]}, .targets = {fields[1]}};
}

}  // namespace

std::shared_ptr<const Split> split_of(const ExampleTensors& examples, const Signature& signature,
                                      const DatasetOptions& batching) {
  if (batching.batch_size < 1) fail<InputError>("batch_size must be at least 1");
  return batched(examples_of(tensors_of(examples), examples.lengths, signature), batching.batch_size,
                 batching.shuffle ? std::optional(batching.seed) : std::nullopt);
}

Batch input_batch(const Tensor& inputs, const std::optional<Tensor>& lengths, const Signature& signature) {
  const Given given("input", inputs);
  return batched(examples_of({given}, lengths, signature), given.examples)->batch(0, 0);
}

Dataset make_dataset(const ExampleTensors& train, const std::optional<ExampleTensors>& valid,
                     const DatasetOptions& batching) {
  Dataset data{signature_of(valid ? std::vector{train, *valid} : std::vector{train})};
  data.train = split_of(train, data.signature, batching);
  if (valid) data.valid = split_of(*valid, data.signature, {.batch_size = batching.batch_size, .shuffle = false});
  return data;
}

}  // namespace gyre
