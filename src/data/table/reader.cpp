// The "csv" reader. A file becomes batches in these stages, of which `CsvReader::prepare` runs all but the last:
//
//     read_table      text to columns of numbers, sorted by series and time (table.cpp, series.cpp, continued.cpp)
//     find_calendars  the weekdays, hours and days of the month on which each series has rows (series.cpp)
//     split_rows      each row to training, validation or test (split_rows.cpp)
//     fit_column      scalers and categories, from the training rows alone
//     PreparedTable   categories encoded, gaps found, missing inputs filled (prepared.cpp)
//     table_windows   windows of rows, gathered into a batch on demand (windows.cpp)
//
// Batches stay in the data's own units. The scalers go into the signature, and the network's graph applies them.

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "core/signature/float64_fields.hpp"
#include "core/signature/series_details.hpp"
#include "data/classes.hpp"
#include "data/float64_reader.hpp"
#include "data/readers.hpp"
#include "data/scaler.hpp"
#include "data/split_files.hpp"
#include "data/storage/cache.hpp"
#include "data/table/account.hpp"
#include "data/table/cells.hpp"
#include "data/table/continued.hpp"
#include "data/table/future.hpp"
#include "data/table/windows.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr std::size_t max_categories = 10'000;
/// That a model keeps.
constexpr std::size_t max_calendars = 16;

/// A folder stands for all the tables in and under it.
Names tables_at(const std::string& path) {
  if (!fs::is_directory(path)) return {path};
  Names found;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
    const fs::path name = ascii_lower_case(entry.path().filename().string());
    const fs::path extension = (name.extension() == ".gz" ? name.stem() : name).extension();
    if (!name.string().starts_with('.') && (extension == ".csv" || extension == ".tsv"))
      found.push_back(entry.path().string());
  }
  if (found.empty()) fail<InputError>(path, ": the folder holds no .csv or .tsv files; name others with a glob");
  std::ranges::sort(found);
  return found;
}

/// Empty if the name does not fit the pattern. Of several fits, the first and shortest is taken.
std::string label_in(const std::string& path, const std::string& pattern) {
  if (pattern == "folder") return fs::absolute(path).lexically_normal().parent_path().filename().string();
  constexpr std::string_view slot = "{label}";
  const std::string before = pattern.substr(0, pattern.find(slot));
  const std::string after = pattern.substr(before.size() + slot.size());
  const std::string name = fs::path(path).filename().string();
  const auto fits = [](const std::string& glob, const std::string& text) {
    return ::fnmatch(glob.c_str(), text.c_str(), FNM_CASEFOLD) == 0;
  };
  for (std::size_t begin = 0; begin < name.size(); ++begin) {
    for (std::size_t end = begin + 1; end <= name.size() && fits(before, name.substr(0, begin)); ++end) {
      if (fits(after, name.substr(end)) || fits(after + ".*", name.substr(end))) return name.substr(begin, end - begin);
    }
  }
  return {};
}

class CsvReader final : public Float64Reader, public FutureReader {
 public:
  explicit CsvReader(const Options& options) : options_(options) {}

  Dataset load_with(const DataContext& context, bool allows_float64) const override {
    require_task();
    if (context.fitted != nullptr) allows_float64 = has_float64(*context.fitted);
    Dataset dataset;
    std::optional<TableFit> fit;
    if (context.fitted != nullptr) fit = TableFit::read(*context.fitted);
    std::shared_ptr<const PreparedTable> training;
    for (const SplitFiles::Part part : {SplitFiles::train, SplitFiles::valid, SplitFiles::test}) {
      const bool is_cut = part == SplitFiles::train || !options_.cuts[part - 1].is_null() ||
                          (part == SplitFiles::test && !options_.fold.empty());
      if ((!is_cut && options_.patterns[part].empty()) || !SplitFiles::is_wanted(part, context)) continue;
      if (is_cut && !training) training = prepare_cached(training_files(context), fit, true, allows_float64, context);
      const auto [data, own] =
          is_cut ? ScoredRows{training, part} : rows_to_score(paths(part, context), part, fit, allows_float64, context);
      const auto seed = part == SplitFiles::train ? std::optional(context.seed) : std::nullopt;
      const auto& split = SplitFiles::slot(dataset, part) =
          table_windows(data, options_, own, Purpose::evaluate, allows_float64, seed);
      if (split->examples() == 0) {
        options_.options.fail(
            {}, message("the ", SplitFiles::names[part], " split has ", std::ranges::count(data->parts, own), " rows",
                        why_no_examples(), R"(; change "split", "steps" or "gaps")"));
      }
    }
    dataset.signature =
        context.fitted != nullptr ? *context.fitted : table_signature(options_, fit.value(), allows_float64);
    return dataset;
  }

  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                    const DataContext& context) const override {
    std::optional<TableFit> fit = TableFit::read(*context.fitted);
    const bool allows_float64 = has_float64(*context.fitted);
    const auto [data, own] = purpose == Purpose::evaluate
                                 ? rows_to_score(tables_at(path), SplitFiles::test, fit, allows_float64, context)
                                 : ScoredRows{std::make_shared<const PreparedTable>(
                                       prepare({tables_at(path)}, fit, false, purpose, allows_float64, context))};
    if (purpose == Purpose::predict) warn_of_short_runs(*data, options_, purpose, context.warn);
    std::shared_ptr<const Split> split = table_windows(data, options_, own, purpose, allows_float64);
    if (split->examples() == 0)
      fail<InputError>(path, ": has ", std::ranges::count(data->parts, own), " rows", why_no_examples());
    const PreparedTable::Run& last = data->runs.back();
    if (purpose == Purpose::predict && !options_.known.empty() && last.end - last.inputs_end < options_.horizon) {
      context.warn(message(path, ": to forecast past its end, add ", options_.horizon,
                           " rows that hold only the time and the columns known in advance"));
    }
    return split;
  }

  std::shared_ptr<const TableSplit> read_future(const Names& paths, bool partial,
                                                const DataContext& context) const override {
    std::optional<TableFit> fit = TableFit::read(*context.fitted);
    const bool allows_float64 = has_float64(*context.fitted);
    std::vector<Names> stages;
    for (const std::string& path : paths) stages.push_back(tables_at(path));
    const auto data =
        std::make_shared<const PreparedTable>(prepare(stages, fit, false, Purpose::predict, allows_float64, context));
    return chosen_windows(data, options_, allows_float64, last_windows(*data, options_, partial, context.warn));
  }

 private:
  /// A table, and the part of it whose rows are targets.
  struct ScoredRows {
    std::shared_ptr<const PreparedTable> data;
    std::uint8_t part = 0;
  };

  /// Each list continues the series of those before it.
  std::vector<Names> training_files(const DataContext& context) const {
    std::vector<Names> stages{paths(SplitFiles::train, context)};
    for (const std::string& pattern : options_.continued_by)
      stages.push_back(paths("continued_by", {pattern}, context));
    return stages;
  }

  /// The files of the splits before `part`, as far as they come before `files` themselves.
  std::vector<Names> files_before(const Names& files, SplitFiles::Part part, const DataContext& context) const {
    std::vector<Names> stages = training_files(context);
    if (part > SplitFiles::valid && !options_.patterns[SplitFiles::valid].empty())
      stages.push_back(paths(SplitFiles::valid, context));
    const auto is_own = [&](const std::string& path) {
      std::error_code unreadable;
      return path == files[0] || fs::equivalent(path, files[0], unreadable);
    };
    stages.erase(std::ranges::find_if(stages, [&](const Names& stage) { return std::ranges::any_of(stage, is_own); }),
                 stages.end());
    return stages;
  }

  /// For the files of a split that has its own, which may continue those before.
  ScoredRows rows_to_score(const Names& files, SplitFiles::Part part, std::optional<TableFit>& fit, bool allows_float64,
                           const DataContext& context) const {
    Names warnings;
    DataContext held = context;
    held.warn = [&](const std::string& text) { warnings.push_back(text); };
    const auto read_stages = [&](const std::vector<Names>& stages) {
      warnings.clear();
      return ScoredRows{prepare_cached(stages, fit, false, allows_float64, held),
                        static_cast<std::uint8_t>(stages.size() > 1 ? 1 : 0)};
    };
    const auto read_continued = [&] {
      std::vector<Names> stages = files_before(files, part, context);
      stages.push_back(files);
      return read_stages(stages);
    };
    ScoredRows rows = options_.continues.value_or(false) ? read_continued() : read_stages({files});
    if (!options_.continues && options_.horizon > 0 &&
        table_windows(rows.data, options_, 0, Purpose::evaluate, allows_float64)->examples() == 0) {
      try {
        rows = read_continued();
      } catch (const InputError& error) {
        fail<InputError>(files[0], ": has ", rows.data->table.rows(), " rows", why_no_examples(),
                         ". Nor can it continue the training files: ", error.what());
      }
      // Times would show whether that is so.
      if (rows.part > 0 && options_.time.empty()) {
        warnings.push_back(message(files[0], ": its series are too short alone, so they are taken to go on where ",
                                   R"(those of training end; if they do, set "continues" to true)"));
      }
    }
    std::ranges::for_each(warnings, std::cref(context.warn));
    return rows;
  }

  void require_task() const {
    if (options_.targets.empty() && options_.label.empty())
      options_.options.fail("targets", R"(name the columns to predict, or a "label" to classify sequences)");
    if (options_.steps == 0 && (options_.horizon > 0 || options_.carry_state))
      options_.options.fail("steps", R"(is required with "horizon" or "carry_state")");
  }

  std::string why_no_examples() const {
    if (options_.steps == 0) return "";
    return message(", and no unbroken stretch gives a window of ", options_.steps, " rows",
                   options_.horizon > 0 ? message(" and the ", options_.horizon, " after it") : "");
  }

  Names paths(const std::string& key, const Names& patterns, const DataContext& context) const {
    Names all;
    for (const std::string& pattern : patterns) {
      for (const std::string& path : required_matches(options_.options, key, pattern, context))
        std::ranges::copy(tables_at(path), std::back_inserter(all));
    }
    if (all.empty()) options_.options.fail(key, "name at least one file");
    warn_of_other_letter_case(patterns, all, context);
    return all;
  }

  Names paths(SplitFiles::Part part, const DataContext& context) const {
    return paths(SplitFiles::names[part], options_.patterns[part], context);
  }

  Names chosen_inputs(const Names& header) const {
    if (!options_.inputs.empty()) return options_.inputs;
    if (options_.horizon > 0) return options_.targets;
    const Names taken = options_.named_columns();
    Names rest;
    std::ranges::copy_if(header, std::back_inserter(rest),
                         [&](const std::string& name) { return !name.empty() && find_name(taken, name) < 0; });
    if (rest.empty()) options_.options.fail("inputs", R"(no column is left as an input; to forecast, set "horizon")");
    return rest;
  }

  /// Those that the model sees or predicts, each once.
  Names modelled_columns(const Names& inputs) const {
    Names all;
    for (const Names& names : {inputs, options_.known, options_.statics, options_.targets, Names{options_.label}}) {
      for (const std::string& name : names) {
        if (!name.empty() && std::ranges::count(all, name) == 0) all.push_back(name);
      }
    }
    return all;
  }

  std::vector<DataTable::Column> columns_to_read(const Names& inputs, bool splits, Purpose purpose,
                                                 const TableDetails* fit, const DataContext& context) const {
    const Names modelled = modelled_columns(inputs);
    for (const std::string& name : options_.categories) {
      if (find_name(modelled, name) < 0)
        options_.options.fail(options_.is_embedded(name) ? "embed" : "categories",
                              message(in_quotes(name), " is not an input or a target; ", suggestion(name, modelled)));
    }
    std::vector<DataTable::Column> columns;
    for (const std::string& name : modelled) {
      const bool is_target = name == options_.label || find_name(options_.targets, name) >= 0;
      const bool is_class = is_target && options_.targets.size() <= 1 && options_.horizon <= 1 &&
                            context.takes_labels("target").value_or(false);
      const bool is_text = fit != nullptr ? !fit->column(name).values.empty()
                                          : options_.is_category(name) || name == options_.label || is_class ||
                                                std::ranges::count(options_.series, name) > 0;
      if (name != options_.label || !options_.label_in_path())
        columns.push_back(
            {name, is_text, purpose == Purpose::predict && is_target && std::ranges::count(inputs, name) == 0});
    }
    Names keys = options_.series;
    if (splits) keys.push_back(options_.group());
    for (const std::string& name : keys) {
      if (!name.empty() && std::ranges::count(columns, name, &DataTable::Column::name) == 0)
        columns.push_back({name, true});
    }
    return columns;
  }

  void add_labels_of_paths(DataTable& table, Purpose purpose) const {
    DataTable::Column& column =
        table.columns.emplace_back(DataTable::Column{options_.label, true, purpose == Purpose::predict});
    for (const DataTable::Series& series : table.series) {
      const std::string& path = table.paths[series.file];
      const std::string label = label_in(path, options_.label);
      if (label.empty() && !column.unread)
        fail<InputError>(path, ": the name does not fit the \"label\" ", in_quotes(options_.label));
      const auto position = std::ranges::find(column.texts, label) - column.texts.begin();
      if (position == std::ssize(column.texts)) column.texts.push_back(label);
      column.values.resize(series.end, static_cast<double>(position));
    }
  }

  ColumnFit fit_column(const DataTable::Column& column, const RowParts& parts, bool allows_float64,
                       const DataContext& context) const {
    LargeVector<double> values;
    values.reserve(parts.size());
    for (std::size_t row = 0; row < parts.size(); ++row) {
      if (parts[row] == SplitFiles::train && !std::isnan(column.values[row])) values.push_back(column.values[row]);
    }
    if (values.empty())
      options_.options.fail({}, message("the training split has no value of ", in_quotes(column.name)));
    ColumnFit fit{column.name};
    if (column.is_text) {
      for (const double code : std::set<double>(values.begin(), values.end()))
        fit.values.push_back(column.texts[static_cast<std::size_t>(code)]);
      if (fit.values.size() > max_categories && !options_.is_embedded(column.name)) {
        options_.options.fail("categories", message(in_quotes(column.name), " has more than ", max_categories,
                                                    R"( different values; as an input, name it in "embed")"));
      }
      sort_classes(fit.values);
      return fit;
    }
    // To a loss that could take labels, numbers are probabilities.
    const auto is_probability = [](double value) {
      return static_cast<float>(value) >= 0 && static_cast<float>(value) <= 1;
    };
    const bool is_target = find_name(options_.targets, column.name) >= 0;
    const TransformDetails transform{is_target ? options_.transform : ""};
    const bool as_it_is = is_target && transform.empty() && !context.takes_labels("target").has_value() &&
                          std::ranges::all_of(values, is_probability);
    Field field{.name = column.name};
    for (double& value : values) value = transform.apply(value);
    fit_scaler(field, values, as_it_is ? "none" : options_.scale, allows_float64, context);
    const bool exact = allows_float64 && needs_float64(field);
    for (const double value : values) fit.mean += exact ? value : static_cast<float>(value);
    fit.mean = transform.invert(fit.mean / static_cast<double>(values.size()));
    if (field.offset.empty()) return fit;
    fit.offset = field.offset[0];
    fit.scale = field.scale[0];
    return fit;
  }

  static Names files_of(const std::vector<Names>& stages) {
    Names files;
    for (const Names& stage : stages) files.insert(files.end(), stage.begin(), stage.end());
    return files;
  }

  std::shared_ptr<const PreparedTable> prepare_cached(const std::vector<Names>& stages, std::optional<TableFit>& fit,
                                                      bool splits, bool allows_float64,
                                                      const DataContext& context) const {
    CacheKey key(options_.options, {"steps", "stride", "batch_size", "shuffle", "min_steps", "season"},
                 files_of(stages));
    for (const Names& stage : stages) key.settings["stages"].push_back(stage.size());
    key.settings["reading"] = std::vector<Json>{options_.steps == 0, fit.has_value(), splits, allows_float64};
    key.other_inputs = hash_of([&](Archive& archive) { archive(fit); });
    auto data = std::make_shared<const PreparedTable>(cached(key, context, [&](const DataContext& given) {
      return prepare(stages, fit, splits, Purpose::evaluate, allows_float64, given);
    }));
    fit = data->fit;
    warn_of_short_runs(*data, options_, Purpose::evaluate, context.warn);
    return data;
  }

  /// Fits, if `fit` is empty. A cache holds the result, so it may depend on no option that `prepare_cached` leaves out.
  /// The files of each stage continue the series of those before; where there are several, the last one's rows are
  /// part 1.
  PreparedTable prepare(const std::vector<Names>& stages, std::optional<TableFit>& fit, bool splits, Purpose purpose,
                        bool allows_float64, const DataContext& context) const {
    std::vector<std::size_t> stage_of_file;
    for (std::size_t stage = 0; stage < stages.size(); ++stage)
      stage_of_file.insert(stage_of_file.end(), stages[stage].size(), stage);
    Names inputs;
    const auto choose = [&](const Names& header) {
      inputs = fit ? fit->inputs : chosen_inputs(header);
      return columns_to_read(inputs, splits, purpose, fit ? &*fit : nullptr, context);
    };
    const bool may_be_months = !fit || fit->time_is_date || fit->calendars.rules.empty();
    DataTable table = read_table(files_of(stages), options_,
                                 {fit ? fit->notation : TableNotation(), may_be_months, choose, context.warn});
    if (!options_.calendar.empty() && !table.has_dates())
      options_.options.fail("calendar",
                            R"(needs dates, but the times are numbers; set "time_format" if they are Unix times)");
    if (options_.label_in_path()) add_labels_of_paths(table, purpose);
    RowParts parts = stages.size() > 1 ? join_continued_series(table, stage_of_file, options_, context.warn)
                                       : RowParts(table.lines.size());
    spread_static_columns(table, options_);
    if (splits) parts = split_rows(table, options_);
    require_transformable(table, parts, options_);
    if (!fit) {
      find_calendars(table, table.step, {});
      fit = TableFit{
          {.inputs = inputs,
           .time_is_date = table.has_dates(),
           .time_step = table.step,
           .only_weekdays = table.calendars[0].rule() == Calendar::monday_to_friday() && table.step == day_seconds,
           .notation = table.notation}};
      for (std::size_t i = 0; !table.times.empty() && i < std::min(table.calendars.size(), max_calendars); ++i)
        fit->calendars.rules.push_back(table.calendars[i].rule());
      for (const std::string& name : modelled_columns(inputs))
        fit->columns.push_back(fit_column(table.column(name), parts, allows_float64, context));
    }
    return {std::move(table), std::move(parts), options_, *fit, context};
  }

  TableOptions options_;
};

}  // namespace

std::unique_ptr<Reader> make_csv_reader(const Options& options) { return std::make_unique<CsvReader>(options); }

}  // namespace gyre
