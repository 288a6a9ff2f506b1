#include "data/examples.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/messages/message.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/row_source.hpp"
#include "data/scaler.hpp"

namespace gyre {
namespace {

class ExampleSplit : public NamedSplit, public RowSource {
 public:
  ExampleSplit(Examples examples, std::int64_t batch_size, std::optional<std::uint64_t> shuffle_seed,
               std::optional<std::int64_t> bucket = {})
      : examples_(std::move(examples)), batch_size_(batch_size), shuffle_seed_(shuffle_seed), bucket_(bucket) {
    // The fields may come from a model file, whose config names a reader that fills others.
    for (const Examples::Column& column : examples_.columns) {
      const std::int64_t rows = column.field.per_step() ? first_steps(column).back() : examples_.size();
      const std::int64_t held = column.field.is_label() ? std::ssize(column.labels)
                                : column.is_float64     ? std::ssize(column.exact)
                                                        : std::ssize(column.numbers);
      if (held != rows * column.row_size())
        fail<InputError>("the model's \"", column.field.name, "\" is not what its type of data gives");
    }
  }

  std::int64_t examples() const override { return examples_.size(); }
  std::int64_t batches() const override { return (examples() + batch_size_ - 1) / batch_size_; }

  Batch batch(std::int64_t epoch, std::int64_t index) const override { return all_rows(epoch, index); }

  std::vector<std::int64_t> row_steps(std::int64_t epoch, std::int64_t index) const override {
    std::vector<std::int64_t> steps = rows_of(epoch, index);
    for (std::int64_t& row : steps) row = most_steps(row);
    return steps;
  }

  Batch rows(std::int64_t epoch, std::int64_t index, const Rows& wanted) const override {
    const std::vector<std::int64_t> all = rows_of(epoch, index);
    const std::span<const std::int64_t> own = std::span(all).subspan(wanted.begin, wanted.end - wanted.begin);
    Batch result;
    for (const Examples::Column& column : examples_.columns) {
      const Field& field = column.field;
      const std::vector<std::int32_t> lengths = lengths_of(column, own);
      const int steps =
          std::max(field.ragged ? 1 : 0, std::ranges::max(wanted.trimmed ? lengths : lengths_of(column, all)));
      constexpr float missing_number = std::numeric_limits<float>::quiet_NaN();
      result[field.name] = field.is_label()    ? padded(column, column.labels, Field::missing_label, own, steps)
                           : column.is_float64 ? padded<double>(column, column.exact, missing_number, own, steps)
                                               : padded(column, column.numbers, missing_number, own, steps);
      if (field.ragged) result[field.lengths_name()] = Tensor::of(lengths);
    }
    return result;
  }

  Steps steps() const override {
    Steps steps;
    for (std::int64_t example = 0; example < examples(); ++example) {
      const std::int64_t own = most_steps(example);
      steps.longest = std::max(steps.longest, own);
      steps.mean += static_cast<double>(own) / static_cast<double>(examples());
    }
    return steps;
  }

  std::uint32_t checksum() const override {
    std::uint32_t sum = checksum_of(0, examples_.first_steps);
    for (const Examples::Column& column : examples_.columns)
      sum = checksum_of(sum, column.numbers, column.labels, column.exact, column.first_steps);
    return sum;
  }

  std::string location(std::int64_t epoch, std::int64_t index, std::int64_t row) const override {
    return examples_.locations.empty() ? "" : examples_.locations[rows_of(epoch, index).at(row)];
  }

 private:
  const LargeVector<std::int64_t>& first_steps(const Examples::Column& column) const {
    return column.first_steps.empty() ? examples_.first_steps : column.first_steps;
  }

  std::int32_t length_of(const Examples::Column& column, std::int64_t example) const {
    const std::span<const std::int64_t> borders = first_steps(column).slice(example, 2);
    return static_cast<std::int32_t>(borders[1] - borders[0]);
  }

  std::vector<std::int32_t> lengths_of(const Examples::Column& column, std::span<const std::int64_t> examples) const {
    std::vector<std::int32_t> lengths;
    lengths.reserve(examples.size());
    for (const std::int64_t example : examples) lengths.push_back(length_of(column, example));
    return lengths;
  }

  std::int64_t most_steps(std::int64_t example) const {
    std::int32_t most = 0;
    for (const Examples::Column& column : examples_.columns) most = std::max(most, length_of(column, example));
    return most;
  }

  std::vector<std::int64_t> rows_of(std::int64_t epoch, std::int64_t index) const {
    if (index < 0 || index >= batches()) fail("there is no batch ", index, " among ", batches());
    std::vector<std::int64_t> rows(std::min(batch_size_, examples() - index * batch_size_));
    std::iota(rows.begin(), rows.end(), index * batch_size_);
    if (!shuffle_seed_) return rows;
    if (bucket_ && order_epoch_ != epoch) bucketed_ = bucketed_order(epoch, *bucket_);
    order_epoch_ = epoch;
    for (std::int64_t& row : rows) row = bucket_ ? bucketed_[row] : shuffled(examples(), *shuffle_seed_, epoch, row);
    return rows;
  }

  /// Shuffled, then sorted by length within each `bucket` batches, whose order is shuffled again.
  LargeVector<std::int64_t> bucketed_order(std::int64_t epoch, std::int64_t bucket) const {
    const std::uint64_t seed = shuffle_seed_.value_or(0);
    LargeVector<std::int64_t> order = shuffled_order(examples(), seed, epoch);
    if (bucket == 1) return order;
    const auto length = [&](std::int64_t row) { return examples_.first_steps[row + 1] - examples_.first_steps[row]; };
    // A last, smaller batch stays as it is, or it would always hold the longest examples.
    const std::int64_t full = examples() / batch_size_;
    for (std::int64_t first = 0; first < full; first += bucket) {
      std::ranges::stable_sort(order.begin() + first * batch_size_,
                               order.begin() + std::min(first + bucket, full) * batch_size_, {}, length);
    }
    LargeVector<std::int64_t> result = order;
    auto* out = result.begin();
    for (const std::int64_t batch : shuffled_order(full, ~seed, epoch)) {
      out = std::copy_n(order.begin() + batch * batch_size_, batch_size_, out);
    }
    return result;
  }

  template <class T>
  Tensor padded(const Examples::Column& column, const LargeVector<T>& values, T missing,
                std::span<const std::int64_t> rows, std::int64_t steps) const {
    const Field& field = column.field;
    const std::int64_t count = std::ssize(rows);
    const std::int64_t width = column.row_size();
    Sizes shape = field.shape;
    shape.insert(shape.begin(), count);
    if (field.per_step()) shape.insert(shape.begin(), steps);
    Tensor result = Tensor::zeros(dtype_of<T>, shape);
    const std::span<T> out = result.mutable_values<T>();
    if (column.is_target) std::ranges::fill(out, missing);
    for (std::int64_t b = 0; b < count; ++b) {
      const std::int64_t first = field.per_step() ? first_steps(column)[rows[b]] : rows[b];
      const std::int64_t length = field.per_step() ? length_of(column, rows[b]) : 1;
      const T* source = values.slice(first * width, length * width).data();
      for (std::int64_t step = 0; step < length; ++step) {
        std::copy_n(source + step * width, width, out.data() + (step * count + b) * width);
      }
    }
    return result;
  }

  const Examples examples_;
  std::int64_t batch_size_;
  std::optional<std::uint64_t> shuffle_seed_;
  std::optional<std::int64_t> bucket_;
  mutable std::optional<std::int64_t> order_epoch_;
  mutable LargeVector<std::int64_t> bucketed_;
};

}  // namespace

std::int64_t Examples::Column::row_size() const {
  return std::accumulate(field.shape.begin(), field.shape.end(), std::int64_t{1}, std::multiplies());
}

Examples::Examples(const Signature& signature, Reader::Purpose purpose) {
  for (const Field& field : signature.inputs)
    columns.push_back({.field = field, .is_float64 = is_float64(signature, field.name)});
  if (purpose == Reader::Purpose::predict) return;
  for (const Field& field : signature.targets)
    columns.push_back({.field = field, .is_target = true, .is_float64 = is_float64(signature, field.name)});
}

void Examples::Column::narrow() {
  if (!is_float64) return;
  is_float64 = false;
  numbers.reserve(exact.size());
  for (const double value : std::exchange(exact, {})) add_number(value);
}

void transfer(Archive& archive, Examples::Column& column) {
  auto& [field, is_target, numbers, labels, first_steps, is_float64, exact] = column;
  archive(field, is_target, numbers, labels, first_steps, is_float64, exact);
}

void transfer(Archive& archive, Examples& examples) {
  auto& [columns, first_steps, locations] = examples;
  archive(columns, first_steps, locations);
}

Signature with_all_float64(Signature signature) {
  for (const std::vector<Field>* fields : {&signature.inputs, &signature.targets}) {
    for (const Field& field : *fields) {
      if (!field.is_label()) set_float64(signature, field.name);
    }
  }
  return signature;
}

void fit_scaler(Signature& signature, Field& field, Examples::Column& column, const std::string& method,
                bool allows_float64, const DataContext& context) {
  if (!column.is_float64) return fit_scaler(field, column.numbers, method);
  fit_scaler(field, column.exact, method, allows_float64, context);
  if (allows_float64 && needs_float64(field)) {
    set_float64(signature, field.name);
  } else {
    column.narrow();
  }
}

std::shared_ptr<const Split> batched(Examples examples, std::int64_t batch_size,
                                     std::optional<std::uint64_t> shuffle_seed) {
  return std::make_shared<ExampleSplit>(std::move(examples), batch_size, shuffle_seed);
}

LengthBatching::LengthBatching(const Options& options)
    : batch_size_(batch_size_option(options)),
      bucket_(options.get<std::int64_t>(
          "bucket", 20, "Training sorts so many batches' examples by length, to spare padding; 1 sorts nothing.",
          between(1, 1e6))) {}

std::shared_ptr<const Split> LengthBatching::shuffled(Examples examples, std::uint64_t seed) const {
  return std::make_shared<ExampleSplit>(std::move(examples), batch_size_, seed, bucket_);
}

std::int64_t batch_size_option(const Options& options, std::string_view help) {
  return options.get<std::int64_t>("batch_size", 32, help, between(1, 1e6));
}

}  // namespace gyre
