#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/examples.hpp"
#include "train/example_split.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_labels = 10'000'000;

/// A tensor of `ExampleTensors`, seen as `[steps, examples, width]`.
struct Given {
  Given(const std::string& name, const Tensor& tensor, bool target)
      : field{.name = name}, values(tensor), is_target(target) {
    const bool labels = !is_floating(tensor.dtype());
    const Sizes& shape = tensor.shape();
    const bool one_per_example =
        tensor.rank() == 1 || (tensor.rank() == 2 && (!labels || (is_target && shape[1] == 1)));
    if (tensor.size() == 0 || (!one_per_example && tensor.rank() != (labels ? 2 : 3))) {
      fail<InputError>("The ", plural(), " cannot be ", tensor, ". See gyre::ExampleTensors for the shapes.");
    }
    if (one_per_example) field.steps.clear();
    steps = one_per_example ? 1 : shape[0];
    examples = shape[one_per_example ? 0 : 1];
    width = tensor.size() / steps / examples;
    if (!labels) field.shape = {width};
    values = tensor.cast(labels ? int64 : float32);
  }

  std::string kind() const { return is_target ? "target" : "input"; }
  /// Such as `inputs`, or `inputs "dt"`.
  std::string plural() const { return message(kind(), 's', field.name == kind() ? "" : " " + in_quotes(field.name)); }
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
  bool is_target;
  std::int64_t steps = 1;
  std::int64_t examples = 0;
  std::int64_t width = 1;
};

/// The input that decides the steps: the first that has any, or else the first.
const Given& leading_input(const std::vector<Given>& tensors) {
  const auto found =
      std::ranges::find_if(tensors, [](const Given& given) { return !given.is_target && given.field.per_step(); });
  return found != tensors.end() ? *found : tensors.front();
}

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
    fail<InputError>("The ", given.plural(), ' ', given.values, " are not of the training set's kind and width");
  }
  if (given.examples != inputs.examples) {
    fail<InputError>("There are ", inputs.plural(), " for ", inputs.examples, " examples, and ", given.plural(),
                     " for ", given.examples);
  }
  if (given.field.per_step() && (given.steps != inputs.steps || !inputs.field.per_step())) {
    fail<InputError>("The ", given.plural(), " have ", given.steps, " steps, and the ", inputs.plural(), ' ',
                     inputs.steps);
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

/// Adds one tensor for each of `fields`, in their order.
void add_tensors(std::vector<Given>& tensors, const NamedTensors& given, const std::vector<Field>& fields,
                 bool are_targets) {
  const char* kind = are_targets ? "target" : "input";
  std::vector<std::string> names;
  names.reserve(fields.size());
  for (const Field& field : fields) names.push_back(field.name);
  for (const auto& [name, tensor] : given) {
    if (std::ranges::count(names, name) == 0)
      fail<InputError>("The training set has no ", kind, ' ', in_quotes(name), "; ", suggestion(name, names));
    if (std::ranges::count(given, name, &NamedTensors::value_type::first) > 1)
      fail<InputError>("The ", kind, ' ', in_quotes(name), " is given twice");
  }
  for (const std::string& name : names) {
    const auto found = std::ranges::find(given, name, &NamedTensors::value_type::first);
    if (found == given.end()) fail<InputError>("The ", kind, ' ', in_quotes(name), " is missing");
    tensors.emplace_back(name, found->second, are_targets);
  }
}

std::vector<Given> tensors_of(const NamedExamples& examples, const Signature& signature, Reader::Purpose purpose) {
  std::vector<Given> tensors;
  add_tensors(tensors, examples.inputs, signature.inputs, /*are_targets=*/false);
  if (purpose != Reader::Purpose::predict)
    add_tensors(tensors, examples.targets, signature.targets, /*are_targets=*/true);
  return tensors;
}

Examples examples_of(const NamedExamples& given, const Signature& signature, Reader::Purpose purpose) {
  const std::vector<Given> tensors = tensors_of(given, signature, purpose);
  Examples examples(signature, purpose);
  const Given& leading = leading_input(tensors);
  const std::vector<std::int64_t> lengths = lengths_of(leading, given.lengths);
  if (given.lengths && std::ranges::none_of(signature.inputs, &Field::ragged)) {
    fail<InputError>("The training set had no lengths, so the model takes none");
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) require_fit(tensors[i], examples.columns[i].field, leading);
  for (const std::int64_t length : lengths) {
    for (std::size_t i = 0; i < tensors.size(); ++i)
      append_example(examples.columns[i], tensors[i], examples.size(), length);
    examples.end_example(length);
  }
  return examples;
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

Signature signature_of(const std::vector<NamedExamples>& sets) {
  if (sets[0].inputs.empty() || sets[0].targets.empty()) fail<InputError>("The examples need an input and a target");
  Signature signature;
  for (const auto& [name, tensor] : sets[0].inputs) signature.inputs.push_back(Given(name, tensor, false).field);
  for (const auto& [name, tensor] : sets[0].targets) signature.targets.push_back(Given(name, tensor, true).field);
  for (const NamedExamples& set : sets) {
    const std::vector<Given> tensors = tensors_of(set, signature, Reader::Purpose::evaluate);
    const std::vector<std::int64_t> lengths = lengths_of(leading_input(tensors), set.lengths);
    const std::size_t inputs = signature.inputs.size();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      Field& field = i < inputs ? signature.inputs[i] : signature.targets[i - inputs];
      if (field.shape.empty()) add_labels(field, tensors[i], lengths);
      if (set.lengths && field.per_step()) field.ragged = true;
    }
  }
  return signature;
}

}  // namespace

NamedExamples with_names(const ExampleTensors& examples, const Signature& signature) {
  if (signature.inputs.size() != 1 || signature.targets.size() != 1)
    fail<InputError>("The model has several inputs or targets, so give them by name; see gyre::NamedExamples");
  return {
      {{signature.inputs[0].name, examples.inputs}}, {{signature.targets[0].name, examples.targets}}, examples.lengths};
}

std::shared_ptr<const Split> split_of(const NamedExamples& examples, const Signature& signature,
                                      const DatasetOptions& batching) {
  if (batching.batch_size < 1) fail<InputError>("batch_size must be at least 1");
  return batched(examples_of(examples, signature, Reader::Purpose::evaluate), batching.batch_size,
                 batching.shuffle ? std::optional(batching.seed) : std::nullopt);
}

Batch input_batch(const NamedTensors& inputs, const std::optional<Tensor>& lengths, const Signature& signature) {
  Examples examples = examples_of({.inputs = inputs, .lengths = lengths}, signature, Reader::Purpose::predict);
  const std::int64_t count = examples.size();
  return batched(std::move(examples), count)->batch(0, 0);
}

Dataset make_dataset(const NamedExamples& train, const std::optional<NamedExamples>& valid,
                     const DatasetOptions& batching) {
  Dataset data{signature_of(valid ? std::vector{train, *valid} : std::vector{train})};
  data.train = split_of(train, data.signature, batching);
  if (valid) data.valid = split_of(*valid, data.signature, {.batch_size = batching.batch_size, .shuffle = false});
  return data;
}

Dataset make_dataset(const ExampleTensors& train, const std::optional<ExampleTensors>& valid,
                     const DatasetOptions& batching) {
  const Signature usual{.inputs = {{.name = "input"}}, .targets = {{.name = "target"}}};
  return make_dataset(with_names(train, usual), valid ? std::optional(with_names(*valid, usual)) : std::nullopt,
                      batching);
}

}  // namespace gyre
