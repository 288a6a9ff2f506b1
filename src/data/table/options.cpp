#include "data/table/options.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/examples.hpp"
#include "data/files/text_decoder.hpp"
#include "data/missing.hpp"
#include "data/scaler.hpp"
#include "data/table/cells.hpp"
#include "data/table/wide.hpp"
#include "data/time/times.hpp"

namespace gyre {

TableOptions::TableOptions(const Options& source) : options(source) {
  const auto names = [&](const char* key, const char* help) { return options.get(key, Names(), help); };
  const auto text = [&](const char* key, const char* help) {
    return options.optional<std::string>(key, help).value_or("");
  };
  const auto count = [&](const char* key, const char* help) {
    return options.optional<std::int64_t>(key, help, between(1, 1e6));
  };
  patterns = {options.required<Names>("train", "The training files: a path, a folder, a glob, or a list of them."),
              options.optional<Names>("valid", "The validation files.").value_or(Names()),
              options.optional<Names>("test", "The test files.").value_or(Names())};
  is_wide =
      options
          .optional<std::string>("layout",
                                 R"(Whether a row is a step, or a whole series after its name. By default "long", )"
                                 R"(and "wide" for .tsf files.)",
                                 one_of({"long", "wide"}))
          .value_or(std::ranges::any_of(patterns[0], names_tsf) ? "wide" : "long") == "wide";
  time = names("time", "The column of times; or several, such as date and time, or year, month, day and hour.");
  series = options.optional<Names>("series", "The column, or columns, whose text tells apart the series within a file.")
               .value_or(Names());
  std::erase(series, "");
  inputs = names("inputs", "The input columns. By default the targets of a forecast, or else all with no other role.");
  known = names("known", "Inputs that are known in advance. Each step sees their value `horizon` rows later.");
  statics = names("static", "Inputs with one value for a whole series, which each step sees.");
  calendar = options.get("calendar", Names(), "Cycles whose sine and cosine are inputs.", one_of(calendar_cycles()));
  targets = names("targets", "The columns to predict.");
  label =
      text("label", R"(To classify sequences: a column, "folder", or a pattern of file names such as "{label}_*".)");
  categories = names("categories", "Columns of text or codes. An input gets a channel for each value.");
  embedded = names("embed",
                   "Categories or series columns that are not one-hot channels, but inputs of their own under their "
                   "names, for embedding layers. Label 0 stands for a value that training never saw.");
  transform = options
                  .optional<std::string>("transform",
                                         "Applied to the targets, also where they are inputs, inside the model: "
                                         "predictions and metrics stay in the data's units.",
                                         one_of({"log", "log1p"}))
                  .value_or("");
  steps = count("steps", "The rows in a window. Without it, an example is a whole series.").value_or(0);
  horizon = count("horizon", "The rows after a window that are predicted. Without it, targets are in the same row.")
                .value_or(0);
  min_steps = count("min_steps",
                    "For a forecast, the fewest rows in a window. One of fewer than `steps` is padded and masked.");
  season = count("season",
                 "The rows in a forecast's season, for mase and the seasonal baseline. By default, those of a day, a "
                 "week or a year, from the dates; or else 1.");
  continues = options.optional<bool>(
      "continues",
      "Whether the series of a forecast's validation and test files go on from those of the files before them. By "
      "default, only where they are too short to give an example alone.");
  continued_by =
      options
          .optional<Names>("continued_by",
                           "More training files of a forecast. Each continues the series of those before it.")
          .value_or(Names());
  stride = count(
      "stride",
      "The rows from one training window to the next; by default 1, or `steps` if all rows have targets or a label.");
  last_row_only =
      options.get("target_rows", "all", "Without a horizon, the rows of a window whose targets are predicted.",
                  one_of({"all", "last"})) == "last";
  carry_state = options.get("carry_state", false,
                            "Trains for streaming: state runs on from window to window, and every step predicts.");
  missing = missing_option(options);
  gaps = options.get("gaps", "split", "Whether windows stop at a gap in time, run over it, or it is a fault.",
                     one_of({"split", "ignore", "error"}));
  holidays =
      options.get("holidays", std::int64_t{6},
                  "In data with a working week, the most working days in a row that may be absent and make no gap.",
                  between(0, 1000));
  duplicates = options.get("duplicates", "error", "Which is kept of a series' rows that have the same time.",
                           one_of({"error", "first", "last"}));
  scale = scale_option(options, "standard");
  batch_size = batch_size_option(options);
  shuffle = options.get("shuffle", true, "Whether training takes the windows in a new order in each epoch.");
  dialect = CsvDialect(options);
  missing_marks = MissingMarks(options);
  decimal = options.get("decimal", "auto", "The decimal mark.", one_of({"auto", ".", ","}));
  time_format = options.get(
      "time_format", "auto",
      R"("auto", "day_first", "month_first", "number", "unix_seconds", "unix_milliseconds", or a pattern such as "%y%m%d %H%M".)");
  if (is_wide && series.empty()) series = {"series"};
  if (is_wide && targets.empty() && label.empty()) targets = {value_name()};
  for (const std::string& name : embedded) {
    if (!is_category(name)) categories.push_back(name);
    if (find_name(series, name) >= 0 && find_name(statics, name) < 0 && find_name(inputs, name) < 0)
      statics.push_back(name);
  }
  read_split();
  if (options.given("train")) check();
}

void TableOptions::read_split() {
  split = options.section("split", "Takes splits from the end of the training files.");
  cuts = {split.get("valid", Json(),
                    "A share below 1; or where it begins: the time in quotes, or the row, counted from 0 or, if "
                    "negative, back from the end."),
          split.get("test", Json(), "As for valid, which comes before it."),
          split.get("end", Json(), "The row or the time from which on nothing is used.")};
  const std::optional<std::string> by = split.optional<std::string>(
      "by", R"("time", "rows" of each series, whole "series", or a column that groups series. )"
            R"(By default "series" for shares of several series with a label, else "time".)");
  const bool has_position = std::ranges::any_of(cuts, [](const Json& cut) {
    return cut.is_string() || (cut.is_number() && (cut.as_number() >= 1 || cut.as_number() <= -1));
  });
  split_by = by.value_or(label.empty() || has_position ? "time" : "series");
  split_by_default = !by;
  fold = split
             .optional<std::vector<std::int64_t>>(
                 "fold", "Set by gyre backtest: [k, n] tests on the kth of n stretches at the end.", between(1, 1e6))
             .value_or(std::vector<std::int64_t>());
  if (!fold.empty() && (fold.size() != 2 || fold[0] > fold[1])) split.fail("fold", "expected such as [2, 5]");
  if (!fold.empty() && split_by != "time" && split_by != "rows")
    split.fail("by", R"(a backtest moves through time, so this must be "time" or "rows")");
  if (!fold.empty() && !(patterns[1].empty() && patterns[2].empty()))
    split.fail("fold", R"(does not go with files of "valid" or "test")");
  const std::array keys{"valid", "test", "end"};
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    Json& cut = cuts[i];
    if (cut == Json(0)) cut = Json();
    if (cut.is_null()) continue;
    const bool is_share = cut.is_number() && cut.as_number() > 0 && cut.as_number() < 1;
    const bool is_position = cut.is_integer() || cut.is_string();
    if (!is_position && (!is_share || i == 2))
      split.fail(keys[i], i == 2 ? "expected a row or a time" : "expected a share below 1, a row or a time");
    if (is_position && split_by != "time" && split_by != "rows")
      split.fail(keys[i], "whole series are split by shares below 1");
    if (cut.is_string() && time.empty()) split.fail(keys[i], "a time needs the data's \"time\" column");
    if (i < 2 && !patterns[i + 1].empty())
      split.fail(keys[i], "this split has files of its own too; keep one of the two");
  }
}

void TableOptions::check() const {
  const auto refuse = [&](bool fault, const char* key, const std::string& problem) {
    if (fault) options.fail(key, problem);
  };
  refuse(!label.empty() && !targets.empty(), "label", "give either this or \"targets\"");
  refuse(!label.empty() && (horizon > 0 || carry_state || last_row_only), "label",
         R"(is for whole sequences, and does not go with "horizon", "carry_state" or "target_rows")");
  refuse(!known.empty() && (horizon == 0 || (steps > 0 && steps < horizon && !carry_state)), "known",
         R"(needs a "horizon", and at least as many "steps")");
  refuse(last_row_only && (horizon > 0 || carry_state), "target_rows",
         R"(does not go with "horizon" or "carry_state")");
  refuse(stride && (steps == 0 || carry_state), "stride", R"(needs "steps", and does not go with "carry_state")");
  refuse(min_steps && (horizon == 0 || carry_state), "min_steps",
         R"(needs a "horizon", and does not go with "carry_state")");
  refuse(min_steps && steps > 0 && *min_steps > steps, "min_steps", R"(may not be more than "steps")");
  refuse(season && horizon == 0, "season", R"(is for forecasts, and needs a "horizon")");
  refuse(continues.value_or(false) && horizon == 0, "continues", R"(is for forecasts, and needs a "horizon")");
  refuse(!continued_by.empty() && horizon == 0, "continued_by", R"(is for forecasts, and needs a "horizon")");
  refuse(!transform.empty() && !label.empty(), "transform", R"(is for "targets" that are numbers, not for a "label")");
  for (const std::string& name : embedded) {
    refuse(name == "input" || name == "target" || name == "lengths" || name == "batch" || name == "steps", "embed",
           in_quotes(name) + " is a name that every model has; rename the column");
    refuse(std::ranges::count(embedded, name) > 1, "embed", in_quotes(name) + " is named twice");
    refuse(find_name(known, name) >= 0 && find_name(inputs, name) >= 0, "embed",
           in_quotes(name) + R"( can be one input only; leave it out of "inputs" or of "known")");
  }
  refuse(!calendar.empty() && time.empty(), "calendar", "needs a \"time\" column");
  refuse(is_wide && targets.size() > 1, "targets", R"(a wide table has one kind of value, so name one, or none)");
  refuse(is_wide && time.size() > 1, "time", "the times of a wide table are in its header, so give them one name");
  refuse(is_wide && dialect.header_rows > 1, "header_rows",
         R"(a wide table has one; leave others out with "skip_rows")");
  refuse(!dialect.skipped.empty() && std::ranges::any_of(patterns[0], names_tsf), "skip_rows",
         "does not apply to .tsf files");
  refuse(!is_time_format(time_format), "time_format",
         "expected auto, day_first, month_first, number, unix_seconds, unix_milliseconds, or a pattern of strftime's "
         "codes that has the year, such as \"%b-%y\"");
  for (const std::string& name : label.empty() ? targets : Names{label}) {
    refuse(
        horizon == 0 && find_name(inputs, name) >= 0, "inputs",
        in_quotes(name) + R"( is predicted in the same row, so it cannot be an input; to forecast it, set "horizon")");
    refuse(find_name(known, name) >= 0 || find_name(statics, name) >= 0, "targets",
           in_quotes(name) + " is predicted, so it cannot be known in advance or static");
    refuse(is_category(name) && (targets.size() > 1 || horizon > 1), "targets",
           in_quotes(name) + " is a category, so it must be the only target, at most one row ahead");
  }
}

bool TableOptions::is_category(const std::string& name) const { return find_name(categories, name) >= 0; }

bool TableOptions::is_embedded(const std::string& name) const { return find_name(embedded, name) >= 0; }

TableOptions::Names TableOptions::named_columns() const {
  Names all;
  for (const Names& names :
       {time, series, inputs, known, statics, targets, Names{group(), label_in_path() ? "" : label}})
    std::ranges::copy_if(names, std::back_inserter(all), [](const std::string& name) { return !name.empty(); });
  return all;
}

}  // namespace gyre
