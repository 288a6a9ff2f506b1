#include "data/examples.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/messages/message.hpp"
#include "core/signature/float64_fields.hpp"
#include "data/batch.hpp"
#include "data/scaler.hpp"

namespace gyre {
namespace {

class ExampleSplit : public NamedSplit {
 public:
  ExampleSplit(Examples examples, std::int64_t batch_size, std::optional<std::uint64_t> shuffle_seed,
               std::int64_t bucket = 1)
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

  Batch batch(std::int64_t epoch, std::int64_t index) const override {
    if (index < 0 || index >= batches()) fail("there is no batch ", index, " among ", batches());
    const std::vector<std::int64_t> rows = rows_of(epoch, index);
    Batch result;
    for (const Examples::Column& column : examples_.columns) {
      const Field& field = column.field;
      const std::vector<std::int64_t>& first = first_steps(column);
      std::vector<std::int32_t> lengths;
      lengths.reserve(rows.size());
      for (const std::int64_t row : rows) lengths.push_back(static_cast<std::int32_t>(first[row + 1] - first[row]));
      constexpr float missing_number = std::numeric_limits<float>::quiet_NaN();
      result[field.name] = field.is_label()    ? padded(column, column.labels, Field::missing_label, rows, lengths)
                           : column.is_float64 ? padded<double>(column, column.exact, missing_number, rows, lengths)
                                               : padded(column, column.numbers, missing_number, rows, lengths);
      if (field.ragged) result[field.lengths_name()] = Tensor::of(lengths);
    }
    return result;
  }

  std::string location(std::int64_t epoch, std::int64_t index, std::int64_t row) const override {
    return examples_.locations.empty() ? "" : examples_.locations[rows_of(epoch, index).at(row)];
  }

 private:
  const std::vector<std::int64_t>& first_steps(const Examples::Column& column) const {
    return column.first_steps.empty() ? examples_.first_steps : column.first_steps;
  }

  std::vector<std::int64_t> rows_of(std::int64_t epoch, std::int64_t index) const {
    std::vector<std::int64_t> rows(std::min(batch_size_, examples() - index * batch_size_));
    std::iota(rows.begin(), rows.end(), index * batch_size_);
    if (!shuffle_seed_) return rows;
    if (order_epoch_ != epoch) order_ = order_in(epoch);
    order_epoch_ = epoch;
    for (std::int64_t& row : rows) row = order_[row];
    return rows;
  }

  /// Shuffled, then sorted by length within each `bucket_` batches, whose order is shuffled again.
  std::vector<std::int64_t> order_in(std::int64_t epoch) const {
    const std::uint64_t seed = shuffle_seed_.value_or(0);
    std::vector<std::int64_t> order = shuffled_order(examples(), seed, epoch);
    if (bucket_ == 1) return order;
    const auto length = [&](std::int64_t row) { return examples_.first_steps[row + 1] - examples_.first_steps[row]; };
    // A last, smaller batch stays as it is, or it would always hold the longest examples.
    const std::int64_t full = examples() / batch_size_;
    for (std::int64_t first = 0; first < full; first += bucket_) {
      std::ranges::stable_sort(order.begin() + first * batch_size_,
                               order.begin() + std::min(first + bucket_, full) * batch_size_, {}, length);
    }
    std::vector<std::int64_t> result = order;
    auto out = result.begin();
    for (const std::int64_t batch : shuffled_order(full, ~seed, epoch)) {
      out = std::copy_n(order.begin() + batch * batch_size_, batch_size_, out);
    }
    return result;
  }

  template <class T>
  Tensor padded(const Examples::Column& column, const std::vector<T>& values, T missing,
                const std::vector<std::int64_t>& rows, const std::vector<std::int32_t>& lengths) const {
    const Field& field = column.field;
    const std::int64_t count = std::ssize(rows);
    const std::int64_t width = column.row_size();
    Sizes shape = field.shape;
    shape.insert(shape.begin(), count);
    if (field.per_step()) shape.insert(shape.begin(), std::max(field.ragged ? 1 : 0, std::ranges::max(lengths)));
    Tensor result = Tensor::zeros(dtype_of<T>, shape);
    const std::span<T> out = result.mutable_values<T>();
    if (column.is_target) std::ranges::fill(out, missing);
    for (std::int64_t b = 0; b < count; ++b) {
      const T* source = values.data() + width * (field.per_step() ? first_steps(column)[rows[b]] : rows[b]);
      for (std::int64_t step = 0; step < (field.per_step() ? lengths[b] : 1); ++step) {
        std::copy_n(source + step * width, width, out.data() + (step * count + b) * width);
      }
    }
    return result;
  }

  Examples examples_;
  std::int64_t batch_size_;
  std::optional<std::uint64_t> shuffle_seed_;
  std::int64_t bucket_;
  mutable std::optional<std::int64_t> order_epoch_;
  mutable std::vector<std::int64_t> order_;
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
