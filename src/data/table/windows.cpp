// Cuts a table into examples. A window is `steps` consecutive rows of one run, or a whole series if `steps` is 0. With
// 3 steps:
//
//     rows                0 1 2 3 4 5
//     horizon 2           i i i t t       the targets follow the inputs, and the next window is one row on
//                           i i i t t
//     a target per step   b b b           each row is both, and the next window starts where this one ends
//                               b b b
//
// Windows are never stored. A `Span` describes all those of a run, and `batch` copies the chosen ones from the columns
// into `[steps, batch, channels]`. With `carry_state`, each row of a batch is instead a stream, which goes on in the
// same row of the next batch.

#include "data/table/windows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "core/messages/message.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "core/signature/series_details.hpp"
#include "data/row_source.hpp"
#include "data/table/account.hpp"
#include "data/table/cells.hpp"
#include "data/table_split.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_forecast_numbers = 1'000'000;

bool has_target_per_step(const TableOptions& options) {
  return options.carry_state || (options.label.empty() && options.horizon == 0 && !options.last_row_only);
}

bool is_ragged(const TableOptions& options) {
  return options.steps == 0 || options.min_steps || has_target_per_step(options);
}

std::vector<std::string> target_names(const TableOptions& options) {
  return options.label.empty() ? options.targets : std::vector{options.label};
}

/// Each input column that is `embedded`, or each that is not, with the rows by which it is read ahead.
std::vector<std::pair<std::string, std::int64_t>> input_sources(const TableOptions& options, const TableDetails& fit,
                                                                bool embedded = false) {
  std::vector<std::pair<std::string, std::int64_t>> sources;
  for (const std::vector<std::string>* names : {&fit.inputs, &options.known, &options.statics}) {
    for (const std::string& name : *names) {
      if (options.is_embedded(name) == embedded)
        sources.emplace_back(name, names == &options.known ? options.horizon : 0);
    }
  }
  return sources;
}

class TableWindows final : public TableSplit, public RowSource {
 public:
  TableWindows(std::shared_ptr<const PreparedTable> data, TableOptions options, std::uint8_t part,
               Reader::Purpose purpose, bool allows_float64, std::optional<std::uint64_t> seed)
      : data_(std::move(data)),
        options_(std::move(options)),
        signature_(table_signature(options_, data_->fit, allows_float64)),
        predicts_(purpose == Reader::Purpose::predict),
        streams_(options_.carry_state && !predicts_),
        seed_(seed) {
    LargeVector<std::reference_wrapper<const PreparedTable::Run>> runs(data_->runs.begin(), data_->runs.end());
    // By name, so that training does not depend on the order of a file's rows.
    const auto name = [&](const PreparedTable::Run& run) -> const auto& {
      return data_->table.series[run.series].name;
    };
    if (seed_) std::ranges::stable_sort(runs, {}, name);
    for (const PreparedTable::Run& run : runs) {
      const auto own = std::views::iota(run.begin, run.end);
      const auto part_of = [&](std::int64_t row) { return data_->parts[row]; };
      const std::int64_t from = *std::ranges::lower_bound(own, part, {}, part_of);
      const std::int64_t to = *std::ranges::upper_bound(own, part, {}, part_of);
      if (from < to) add_windows(run, from, to);
    }
    if (streams_ && seed_) cut_into_streams();
    for (const Span& span : spans_) longest_ = std::max(longest_, span.length);
    if (options_.horizon > 0 && !signature_.targets[0].is_label()) history_.emplace(data_, options_, part);
  }

  void keep_only(const std::vector<TableWindow>& windows) {
    spans_.clear();
    count_ = 0;
    for (const Window& window : windows) add_span(window, 1, window.begin + window.length, 1);
  }

  std::int64_t examples() const override { return count_; }
  std::int64_t batches() const override {
    return streams_ ? (longest_ + options_.steps - 1) / options_.steps
                    : (count_ + options_.batch_size - 1) / options_.batch_size;
  }

  Batch batch(std::int64_t epoch, std::int64_t index) const override { return all_rows(epoch, index); }

  std::vector<std::int64_t> row_steps(std::int64_t epoch, std::int64_t index) const override {
    std::vector<std::int64_t> steps;
    for (const Window& window : windows_of(epoch, index)) steps.push_back(window.length);
    return steps;
  }

  Steps steps() const override {
    double total = 0;
    for (const Span& span : spans_) total += static_cast<double>(span.length);
    return {longest_, total / static_cast<double>(spans_.size())};
  }

  std::uint32_t checksum() const override {
    std::uint32_t sum = checksum_of(0, data_->table.times, data_->parts, data_->runs);
    for (const DataTable::Column& column : data_->table.columns) sum = checksum_of(sum, column.values);
    return sum;
  }

  Batch rows(std::int64_t epoch, std::int64_t index, const Rows& wanted) const override {
    const std::vector<Window> all = windows_of(epoch, index);
    const std::vector<Window> windows(all.begin() + wanted.begin, all.begin() + wanted.end);
    const std::int64_t steps = most_steps(wanted.trimmed ? windows : all);
    Batch result{
        {"input", is_float64(signature_, "input") ? inputs<double>(windows, steps) : inputs<float>(windows, steps)}};
    for (const auto& [name, ahead] : input_sources(options_, data_->fit, /*embedded=*/true))
      result[name] = labels(windows, steps, name, ahead);
    if (is_ragged(options_)) {
      std::vector<std::int32_t> lengths;
      for (const Window& window : windows) lengths.push_back(static_cast<std::int32_t>(window.length));
      result["lengths"] = Tensor::of(lengths);
    }
    if (!predicts_) result["target"] = targets(windows, steps, false);
    return result;
  }

  std::optional<Tensor> baseline(std::int64_t index) const override {
    if (options_.horizon == 0) return {};
    const std::vector<Window> windows = windows_of(0, index);
    return targets(windows, most_steps(windows), true);
  }

  const SeriesHistory* history() const override { return history_ ? &*history_ : nullptr; }
  std::vector<TableWindow> windows_in(std::int64_t index) const override { return windows_of(0, index); }

  TableWindow window_at(std::int64_t example) const override {
    const Span& span = *std::prev(std::ranges::upper_bound(spans_, example, {}, &Span::first));
    const std::int64_t whole = span.begin + (example - span.first) * span.stride;
    const std::int64_t begin = std::max(whole, span.run->begin);
    return {span.run, begin, std::min(whole + span.length, span.end) - begin};
  }

  std::string summary() const override { return summary_of(*data_, options_); }

  std::vector<std::string> key_names() const override {
    std::vector<std::string> names = options_.series;
    if (names_file()) names.emplace_back("file");
    if (names_time()) names.push_back(time_name());
    return names;
  }

  std::vector<std::string> key_values(std::int64_t example, std::int64_t step, std::int64_t ahead) const override {
    const Window window = window_at(example);
    const DataTable& table = data_->table;
    const DataTable::Series& series = table.series[window.run->series];
    const std::int64_t row = window.begin + (has_target_per_step(options_) ? step : window.length - 1) +
                             (options_.horizon > 0 ? 1 + ahead : 0);
    std::vector<std::string> values = series.keys;
    if (names_file()) values.push_back(series.name);
    if (names_time()) values.push_back(row_time(*data_, *window.run, row));
    return values;
  }

 private:
  using Window = TableWindow;

  /// Evenly spaced windows, which are cut off at their run's beginning and at `end`. `first` counts the examples before
  /// them.
  struct Span : Window {
    std::int64_t stride = 1;
    std::int64_t end = 0;
    std::int64_t first = 0;
  };

  std::string time_name() const {
    if (options_.time.empty()) return "row";
    return options_.time.size() == 1 ? options_.time[0] : "time";
  }

  bool names_file() const { return options_.series.empty() && (data_->table.series.size() > 1 || !names_time()); }
  bool names_time() const { return options_.label.empty() || options_.steps > 0; }

  void add_span(const Window& window, std::int64_t stride, std::int64_t end, std::int64_t count) {
    if (count <= 0 || window.length <= 0) return;
    spans_.push_back({window, stride, end, count_});
    count_ += count;
  }

  /// For the targets in rows `from` up to `to`.
  void add_windows(const PreparedTable::Run& run, std::int64_t from, std::int64_t to) {
    const std::int64_t steps = options_.steps;
    const std::int64_t horizon = options_.horizon;
    const std::int64_t end = std::min(run.inputs_end, predicts_ && options_.known.empty() ? to : to - horizon);
    if (steps == 0 || options_.carry_state) {
      const std::int64_t begin = horizon > 0 ? std::max(run.begin, from - 1) : from;
      return add_span({&run, begin, end - begin}, 1, end, 1);
    }
    const bool slides = horizon > 0 || options_.last_row_only;
    const std::int64_t default_stride = slides ? 1 : steps;
    // The option is for training alone, so that evaluation leaves out no target.
    const std::int64_t stride = seed_ ? options_.stride.value_or(default_stride) : default_stride;
    const std::int64_t earliest = run.begin - (steps - options_.least_steps());
    const std::int64_t begin = slides ? std::max(earliest, from - steps + (horizon > 0 ? 0 : 1)) : from;
    const std::int64_t spare = end - begin - steps;
    if (has_target_per_step(options_)) {
      // The last window may be short, but not empty.
      const std::int64_t to_reach_end = 1 + (std::max<std::int64_t>(spare, 0) + stride - 1) / stride;
      const std::int64_t starting_before_end = (end - begin + stride - 1) / stride;
      add_span({&run, begin, steps}, stride, end, std::min(to_reach_end, starting_before_end));
    } else if (spare >= 0) {
      add_span({&run, begin, steps}, stride, end, 1 + spare / stride);
    }
  }

  /// No stream joins two runs, since state would flow from one into the other.
  void cut_into_streams() {
    std::int64_t rows = 0;
    for (const Span& span : spans_) rows += span.length;
    const std::int64_t length = std::max(options_.steps, (rows + options_.batch_size - 1) / options_.batch_size);
    count_ = 0;
    for (const Span& span : std::exchange(spans_, {}))
      add_span({span.run, span.begin, std::min(length, span.length)}, length, span.end,
               (span.length + length - 1) / length);
  }

  std::vector<Window> windows_of(std::int64_t epoch, std::int64_t index) const {
    if (index < 0 || index >= batches()) fail("there is no batch ", index, " among ", batches());
    std::vector<Window> windows;
    if (streams_) {
      for (std::int64_t i = 0; i < count_; ++i) {
        const Window stream = window_at(i);
        const std::int64_t done = std::min(index * options_.steps, stream.length);
        windows.push_back({stream.run, stream.begin + done, std::min(options_.steps, stream.length - done)});
      }
      return windows;
    }
    const bool shuffles = seed_ && options_.shuffle;
    for (std::int64_t i = index * options_.batch_size; i < std::min(count_, (index + 1) * options_.batch_size); ++i)
      windows.push_back(window_at(shuffles ? shuffled(count_, *seed_, epoch, i) : i));
    return windows;
  }

  static std::int64_t most_steps(const std::vector<Window>& windows) {
    return std::ranges::max(windows, {}, &Window::length).length;
  }

  /// `[steps, batch, channels]`, padded with zeros. A number takes one channel, a category is one-hot, and a calendar
  /// cycle takes a sine and a cosine.
  template <class T>
  Tensor inputs(const std::vector<Window>& windows, std::int64_t steps) const {
    const std::int64_t rows = std::ssize(windows);
    const std::int64_t width = signature_.inputs[0].width();
    Tensor result = Tensor::zeros(dtype_of<T>, {steps, rows, width});
    T* channel = result.mutable_values<T>().data();
    const auto write = [&](const LargeVector<double>& column, std::int64_t ahead, std::int64_t channels,
                           const auto& put) {
      for (std::int64_t b = 0; b < rows; ++b) {
        const std::span<const double> values = column.slice(windows[b].begin + ahead, windows[b].length);
        for (std::int64_t step = 0; step < windows[b].length; ++step)
          put(channel + (step * rows + b) * width, values[step]);
      }
      channel += channels;
    };
    for (const auto& [name, ahead] : input_sources(options_, data_->fit)) {
      if (const std::int64_t classes = std::ssize(data_->fit.column(name).values); classes == 0) {
        write(data_->filled(name), ahead, 1, [&](T* out, double value) { *out = static_cast<T>(value); });
      } else {
        write(data_->filled(name), ahead, classes, [&](T* out, double value) {
          if (value >= 0) out[static_cast<std::size_t>(value)] = 1;
        });
      }
    }
    for (const std::string& name : options_.calendar) {
      const int cycle = find_name(calendar_cycles(), name);
      write(data_->table.times, 0, 2, [&](T* out, double time) {
        const auto angle = static_cast<float>(calendar_angle(time, cycle));
        out[0] = std::sin(angle);
        out[1] = std::cos(angle);
      });
    }
    return result;
  }

  /// An embedded column as `[steps, batch]`, or `[batch]` if it is static.
  Tensor labels(const std::vector<Window>& windows, std::int64_t steps, const std::string& name,
                std::int64_t ahead) const {
    const bool per_step = signature_.find(name)->per_step();
    const std::int64_t rows = std::ssize(windows);
    Tensor result = Tensor::zeros(int32, per_step ? Sizes{steps, rows} : Sizes{rows});
    const std::span<std::int32_t> out = result.mutable_values<std::int32_t>();
    const LargeVector<double>& values = data_->filled(name);
    for (std::int64_t b = 0; b < rows; ++b) {
      for (std::int64_t step = 0; step < std::min(windows[b].length, per_step ? windows[b].length : 1); ++step)
        out[step * rows + b] = 1 + static_cast<std::int32_t>(values[windows[b].begin + step + ahead]);
    }
    return result;
  }

  /// For each row, the last value of a target that was present by then, or else the training mean.
  const LargeVector<double>& last_known(const std::string& name) const {
    const DataTable::Column& column = data_->table.column(name);
    if (data_->missing_counts[&column - data_->table.columns.data()] == 0) return column.values;
    const auto [entry, is_new] = last_known_.try_emplace(name, column.values);
    LargeVector<double>& values = entry->second;
    for (std::size_t i = 0; is_new && i < data_->table.series.size(); ++i) {
      const DataTable::Series& series = data_->table.series[i];
      for (std::int64_t row = series.begin; row < series.end; ++row) {
        if (std::isnan(values[row])) values[row] = row > series.begin ? values[row - 1] : data_->fit.column(name).mean;
      }
    }
    return values;
  }

  /// Padding is marked as missing, so the loss leaves it out. With `repeat_last`, gives the baseline's forecast
  /// instead.
  Tensor targets(const std::vector<Window>& windows, std::int64_t steps, bool repeat_last) const {
    return is_float64(signature_, "target") ? targets_as<double>(windows, steps, repeat_last)
                                            : targets_as<float>(windows, steps, repeat_last);
  }

  template <class T>
  Tensor targets_as(const std::vector<Window>& windows, std::int64_t steps, bool repeat_last) const {
    const Field& field = signature_.targets[0];
    const std::vector<std::string> names = target_names(options_);
    const std::int64_t rows = std::ssize(windows);
    const std::int64_t width = field.is_label() ? 1 : field.width();
    Sizes shape = field.shape;
    shape.insert(shape.begin(), rows);
    if (field.per_step()) shape.insert(shape.begin(), steps);
    Tensor result = Tensor::full(dtype_of<T>, shape, std::numeric_limits<double>::quiet_NaN());
    const std::span<T> out = result.mutable_values<T>();
    for (std::int64_t i = 0; i < width; ++i) {
      const std::string& name = names[i % names.size()];
      const std::int64_t ahead = repeat_last || options_.horizon == 0 ? 0 : 1 + i / std::ssize(names);
      const LargeVector<double>& values = repeat_last ? last_known(name) : data_->table.column(name).values;
      for (std::int64_t b = 0; b < rows; ++b) {
        const std::int64_t first = field.per_step() ? 0 : windows[b].length - 1;
        for (std::int64_t step = first; step < windows[b].length; ++step)
          out[((step - first) * rows + b) * width + i] = static_cast<T>(values[windows[b].begin + step + ahead]);
      }
    }
    if (!field.is_label()) return result;
    std::ranges::replace_if(out, [](T value) { return std::isnan(value); }, static_cast<T>(Field::missing_label));
    return result.cast(int32);
  }

  std::shared_ptr<const PreparedTable> data_;
  TableOptions options_;
  Signature signature_;
  bool predicts_;
  bool streams_;
  /// Only the training split has one.
  std::optional<std::uint64_t> seed_;
  std::optional<SeriesHistory> history_;
  LargeVector<Span> spans_;
  std::int64_t count_ = 0;
  std::int64_t longest_ = 0;
  mutable std::map<std::string, LargeVector<double>> last_known_;
};

void add_channel(Field& field, const std::string& name, double offset = 0, double scale = 1) {
  field.columns.push_back(name);
  field.offset.push_back(offset);
  field.scale.push_back(scale);
  field.shape = {std::ssize(field.columns)};
}

}  // namespace

Signature table_signature(const TableOptions& options, const TableFit& fit, bool allows_float64) {
  Field input{.name = "input", .ragged = is_ragged(options)};
  TransformDetails transform{options.transform};
  for (const auto& [name, ahead] : input_sources(options, fit)) {
    const ColumnFit& column = fit.column(name);
    if (find_name(options.targets, name) >= 0) transform.channels.push_back(std::ssize(input.columns));
    const std::string title = ahead > 0 ? message(name, '+', ahead) : name;
    if (column.values.empty()) add_channel(input, title, column.offset, column.scale);
    for (const std::string& value : column.values) add_channel(input, message(title, '=', value));
  }
  for (const std::string& cycle : options.calendar) {
    for (const char* wave : {"_sin", "_cos"}) add_channel(input, cycle + wave);
  }
  if (input.columns.empty()) options.options.fail("embed", "at least one input must be left that is not embedded");
  const bool per_step = has_target_per_step(options);
  const std::vector<std::string> names = target_names(options);
  if (options.horizon * std::ssize(names) > max_forecast_numbers) {
    options.options.fail("horizon",
                         message("times the number of targets, this may be ", max_forecast_numbers, " at most"));
  }
  Field target{
      .name = "target", .steps = per_step ? "steps" : "", .ragged = per_step, .labels = fit.column(names[0]).values};
  for (std::int64_t ahead = 1; !target.is_label() && ahead <= std::max<std::int64_t>(options.horizon, 1); ++ahead) {
    for (const std::string& name : names)
      add_channel(target, options.horizon > 1 ? message(name, '+', ahead) : name, fit.column(name).offset,
                  fit.column(name).scale);
  }
  for (Field* field : {&input, &target}) {
    if (options.scale == "none") field->offset = field->scale = {};
  }
  Signature signature{.inputs = {input}, .targets = {target}, .carry_state = options.carry_state};
  for (const auto& [name, ahead] : input_sources(options, fit, /*embedded=*/true)) {
    const bool is_static = find_name(options.statics, name) >= 0;
    Field& field = signature.inputs.emplace_back(Field{.name = name,
                                                       .steps = is_static ? "" : "steps",
                                                       .ragged = input.ragged && !is_static,
                                                       .labels = {std::string(unknown_token)}});
    std::ranges::copy(fit.column(name).values, std::back_inserter(field.labels));
  }
  fit.write(signature);
  fit.calendars.write(signature);
  ForecastDetails{.horizon = options.horizon,
                  .targets = options.label_in_path() ? std::vector<std::string>{"label"} : names}
      .write(signature);
  if (options.steps > 0 && !options.carry_state) LengthDetails{.window = options.steps}.write(signature);
  transform.write(signature);
  SeasonDetails{season_of(options, fit)}.write(signature);
  for (const Field* field : {&input, &target}) {
    if (allows_float64 && needs_float64(*field)) set_float64(signature, field->name);
  }
  return signature;
}

std::shared_ptr<const Split> table_windows(std::shared_ptr<const PreparedTable> data, const TableOptions& options,
                                           std::uint8_t part, Reader::Purpose purpose, bool allows_float64,
                                           std::optional<std::uint64_t> seed) {
  return std::make_shared<TableWindows>(std::move(data), options, part, purpose, allows_float64, seed);
}

std::shared_ptr<const TableSplit> chosen_windows(std::shared_ptr<const PreparedTable> data, const TableOptions& options,
                                                 bool allows_float64, const std::vector<TableWindow>& windows) {
  auto split = std::make_shared<TableWindows>(std::move(data), options, 0, Reader::Purpose::predict, allows_float64,
                                              std::nullopt);
  split->keep_only(windows);
  return split;
}

}  // namespace gyre
