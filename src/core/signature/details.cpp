#include "core/signature/details.hpp"

#include <algorithm>
#include <limits>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/calendar_details.hpp"
#include "core/signature/decision_details.hpp"

namespace gyre {
namespace {

using DetailNames = std::vector<std::string>;

constexpr std::int64_t max_detail_count = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t max_detail_sample_rate = 1'000'000;

/// `parse` of the value under `key`, if there is one. An error gets the key's path.
template <class Parse>
auto read_detail(const Signature& signature, const std::string& key, Parse parse)
    -> std::optional<decltype(parse(Json()))> {
  const Json* value = signature.details.find(key);
  if (value == nullptr) return std::nullopt;
  try {
    return parse(*value);
  } catch (const InputError& error) {
    fail<InputError>("the model's signature.details.", key, ": ", error.what());
  }
}

template <class T>
std::optional<T> read_detail(const Signature& signature, const std::string& key) {
  return read_detail(signature, key, [](const Json& value) { return value.as<T>(); });
}

template <class T>
void write_detail(Signature& signature, const std::string& key, const std::optional<T>& value) {
  if (value) signature.details[key] = *value;
}

/// `name` is for the message, where the path does not already say what the number is.
std::int64_t integer_between(const Json& value, std::int64_t least, std::int64_t most, const std::string& name = {}) {
  const std::int64_t number = value.as_integer();
  if (number < least || number > most) {
    fail<InputError>(name.empty() ? "" : in_quotes(name) + " ", "must be from ", least, " to ", most, ", not ", number);
  }
  return number;
}

std::optional<std::int64_t> read_count_detail(const Signature& signature, const std::string& key) {
  return read_detail(signature, key, [](const Json& value) { return integer_between(value, 0, max_detail_count); });
}

Json some_target_columns(const Json& list) {
  if (list.items().empty()) fail<InputError>("the list of target columns is empty");
  return list;
}

TableDetails table_from_json(const Json& json) {
  TableDetails table{.inputs = json.at("inputs").as<DetailNames>(),
                     .time_is_date = json.at("is_date").as_bool(),
                     .time_step = json.at("step").as_number(),
                     .only_weekdays = json.at("only_weekdays").as_bool(),
                     .notation = TableNotation(json.at("habits"))};
  for (const Json& item : json.at("columns").items()) {
    table.columns.push_back({item.at("name").as_string(), item.at("values").as<DetailNames>(),
                             item.at("mean").as_number(), item.at("offset").as_number(), item.at("scale").as_number()});
  }
  return table;
}

CalendarRule calendar_from_json(const Json& json) {
  constexpr std::int64_t week_seconds = 7 * 86400;
  const auto integers = [&](const char* key, int least, int most) {
    std::vector<int> values;
    for (const Json& item : json.at(key).items())
      values.push_back(static_cast<int>(integer_between(item, least, most, key)));
    return values;
  };
  CalendarRule rule{.months = static_cast<int>(integer_between(json.at("months"), 0, 120'000, "months")),
                    .days = integers("days", -1, 31),
                    .weekdays = integers("weekdays", 0, 6)};
  if (std::ranges::count(rule.days, 0) > 0) fail<InputError>(R"("days" count from 1)");
  for (const Json& pair : json.at("sessions").items()) {
    if (pair.items().size() != 2) fail<InputError>("expected a first and a last time for each session");
    const std::int64_t earliest = rule.sessions.empty() ? 0 : rule.sessions.back().last + 1;
    const std::int64_t first = integer_between(pair.items()[0], earliest, week_seconds - 1, "sessions");
    rule.sessions.push_back({first, integer_between(pair.items()[1], first, week_seconds - 1, "sessions")});
  }
  return rule;
}

LogMelDetails log_mel_from_json(const Json& json) {
  LogMelDetails log_mel{.window = json.at("window").as_integer(),
                        .hop = integer_between(json.at("hop"), 1, max_detail_sample_rate, "hop"),
                        .transform_size = json.at("transform_size").as_integer(),
                        .silence = json.at("silence").as_number()};
  for (const Json& band : json.at("bands").items()) {
    log_mel.bands.push_back({integer_between(band.at("first_bin"), 0, max_detail_sample_rate, "first_bin"),
                             band.at("weights").as<std::vector<double>>()});
  }
  return log_mel;
}

Json log_mel_to_json(const LogMelDetails& log_mel) {
  Json bands = Json::array();
  for (const LogMelDetails::Band& band : log_mel.bands)
    bands.push_back({{"first_bin", band.first_bin}, {"weights", band.weights}});
  return {{"window", log_mel.window},
          {"hop", log_mel.hop},
          {"transform_size", log_mel.transform_size},
          {"silence", log_mel.silence},
          {"bands", bands}};
}

}  // namespace

LengthDetails LengthDetails::read(const Signature& signature) {
  return {read_count_detail(signature, "steps"), read_count_detail(signature, "window")};
}

void LengthDetails::write(Signature& signature) const {
  write_detail(signature, "steps", steps);
  write_detail(signature, "window", window);
}

ImputationDetails ImputationDetails::read(const Signature& signature) {
  return {read_detail<std::vector<double>>(signature, "means")};
}

void ImputationDetails::write(Signature& signature) const { write_detail(signature, "means", means); }

LabelDetails LabelDetails::read(const Signature& signature) {
  return {read_detail<DetailNames>(signature, "unquoted_labels").value_or(DetailNames())};
}

void LabelDetails::write(Signature& signature) const {
  if (!unquoted.empty()) signature.details["unquoted_labels"] = unquoted;
}

DecisionDetails DecisionDetails::read(const Signature& signature) {
  const auto parse = [](const Json& json) {
    DecisionDetails decisions;
    for (const std::string& output : json.keys()) {
      Decision& decision = decisions.outputs[output];
      decision.positive = static_cast<std::int32_t>(integer_between(json.at(output).at("positive"), 0, 1, "positive"));
      if (const Json* threshold = json.at(output).find("threshold")) decision.threshold = threshold->as_number();
    }
    return decisions;
  };
  return read_detail(signature, "class_decisions", parse).value_or(DecisionDetails());
}

void DecisionDetails::write(Signature& signature) const {
  for (const auto& [output, decision] : outputs) {
    Json json{{"positive", decision.positive}};
    if (decision.threshold) json["threshold"] = *decision.threshold;
    signature.details["class_decisions"][output] = json;
  }
}

ClassCountDetails ClassCountDetails::read(const Signature& signature) {
  const auto parse = [](const Json& json) {
    ClassCountDetails counts;
    for (const std::string& target : json.keys()) counts.targets[target] = json.at(target).as<std::vector<double>>();
    return counts;
  };
  return read_detail(signature, "class_counts", parse).value_or(ClassCountDetails());
}

void ClassCountDetails::write(Signature& signature) const {
  for (const auto& [target, counts] : targets) signature.details["class_counts"][target] = counts;
}

TableNotation::TableNotation(Json json) : json_(std::move(json)) {
  if (!json_.is_null() && !json_.is_object()) fail<InputError>("expected an object, not ", excerpt(json_));
  // Each throws if its value is of the wrong type.
  month_first();
  decimal_mark();
}

std::optional<bool> TableNotation::month_first() const {
  const Json* value = json_.find("month_first");
  return value != nullptr ? std::optional(value->as_bool()) : std::nullopt;
}

void TableNotation::set_month_first(bool month_first) { json_["month_first"] = month_first; }

std::string TableNotation::decimal_mark() const {
  const Json* value = json_.find("decimal");
  return value != nullptr ? value->as_string() : "";
}

void TableNotation::set_decimal_mark(const std::string& mark) { json_["decimal"] = mark; }

const ColumnFit& TableDetails::column(const std::string& name) const {
  const auto found = std::ranges::find(columns, name, &ColumnFit::name);
  if (found == columns.end()) fail<InputError>("the model was not trained with a column ", in_quotes(name));
  return *found;
}

TableDetails TableDetails::read(const Signature& signature) {
  std::optional<TableDetails> table = read_detail(signature, "table", table_from_json);
  if (!table) fail<InputError>("the model was not trained on a table: its signature.details.table is missing");
  return std::move(*table);
}

void TableDetails::write(Signature& signature) const {
  Json list = Json::array();
  for (const ColumnFit& fit : columns) {
    list.push_back(
        {{"name", fit.name}, {"values", fit.values}, {"mean", fit.mean}, {"offset", fit.offset}, {"scale", fit.scale}});
  }
  signature.details["table"] = Json{{"inputs", inputs},
                                    {"columns", list},
                                    {"is_date", time_is_date},
                                    {"step", time_step},
                                    {"only_weekdays", only_weekdays},
                                    {"habits", notation.to_json()}};
}

CalendarDetails CalendarDetails::read(const Signature& signature) {
  const auto parse = [](const Json& list) {
    CalendarDetails found;
    for (const Json& item : list.items()) found.rules.push_back(calendar_from_json(item));
    return found;
  };
  return read_detail(signature, "calendars", parse).value_or(CalendarDetails());
}

void CalendarDetails::write(Signature& signature) const {
  Json list = Json::array();
  for (const CalendarRule& rule : rules) {
    Json sessions = Json::array();
    for (const CalendarRule::Session& session : rule.sessions)
      sessions.push_back(std::vector{session.first, session.last});
    list.push_back({{"sessions", sessions}, {"months", rule.months}, {"days", rule.days}, {"weekdays", rule.weekdays}});
  }
  if (!rules.empty()) signature.details["calendars"] = list;
}

ForecastDetails ForecastDetails::read(const Signature& signature) {
  const auto names = [](const Json& list) { return some_target_columns(list).as<DetailNames>(); };
  return {read_count_detail(signature, "horizon"), read_detail(signature, "targets", names).value_or(DetailNames())};
}

void ForecastDetails::write(Signature& signature) const {
  write_detail(signature, "horizon", horizon);
  if (!targets.empty()) signature.details["targets"] = targets;
}

SoundDetails SoundDetails::read(const Signature& signature) {
  const auto rate = [](const Json& value) { return integer_between(value, 1, max_detail_sample_rate); };
  return {read_detail(signature, "sample_rate", rate), read_detail(signature, "log_mel", log_mel_from_json)};
}

void SoundDetails::write(Signature& signature) const {
  write_detail(signature, "sample_rate", sample_rate);
  if (log_mel) signature.details["log_mel"] = log_mel_to_json(*log_mel);
}

AudioPairDetails AudioPairDetails::read(const Signature& signature) {
  const auto count = [](const Json& value) { return value.is_integer() ? value.as_integer() : 0; };
  const auto lags = [](const Json& list) {
    std::vector<std::int64_t> values;
    for (const Json& item : list.items()) values.push_back(integer_between(item, -max_detail_count, max_detail_count));
    return values;
  };
  return {read_detail(signature, "channels", count), read_detail(signature, "delays", lags)};
}

void AudioPairDetails::write(Signature& signature) const {
  write_detail(signature, "channels", channels);
  write_detail(signature, "delays", delays);
}

bool is_sound_model(const Signature& signature) {
  return signature.details.find("sample_rate") != nullptr || signature.details.find("channels") != nullptr;
}

bool ControlDetails::has_ranges(const Signature& signature) {
  return signature.details.find("control_ranges") != nullptr;
}

ControlDetails ControlDetails::read(const Signature& signature) {
  const DetailNames listed = read_detail<DetailNames>(signature, "controls").value_or(DetailNames());
  const auto one_for_each = [&](const Json& list) {
    const auto is_pair = [](const Json& item) { return item.items().size() == 2; };
    if (list.items().size() != listed.size() || !std::ranges::all_of(list.items(), is_pair))
      fail<InputError>("expected a lowest and a highest value for each control");
    std::vector<Range> values;
    for (const Json& item : list.items()) values.push_back({item.items()[0].as_number(), item.items()[1].as_number()});
    return values;
  };
  return {listed, read_detail(signature, "control_ranges", one_for_each)};
}

void ControlDetails::write(Signature& signature) const {
  signature.details["controls"] = names;
  if (!ranges) return;
  Json list = Json::array();
  for (const Range& range : *ranges) list.push_back(std::vector{range.lowest, range.highest});
  signature.details["control_ranges"] = list;
}

TextDetails TextDetails::read(const Signature& signature, const std::string& side) {
  return {read_detail<std::string>(signature, side + "_unit"), read_detail<std::string>(signature, side + "_remove")};
}

void TextDetails::write(Signature& signature, const std::string& side) const {
  write_detail(signature, side + "_unit", unit);
  write_detail(signature, side + "_remove", removed);
}

SequencePairDetails SequencePairDetails::read(const Signature& signature) {
  return {read_count_detail(signature, "longest_target")};
}

void SequencePairDetails::write(Signature& signature) const {
  write_detail(signature, "longest_target", longest_target);
}

CompositionDetails CompositionDetails::read(const Signature& signature) {
  const auto parse = [](const Json& json) {
    CompositionDetails found;
    for (std::size_t i = 0; i < json.keys().size(); ++i)
      found.characters.emplace_back(json.keys()[i], json.items()[i].as_string());
    return found;
  };
  return read_detail(signature, "compositions", parse).value_or(CompositionDetails());
}

void CompositionDetails::write(Signature& signature) const {
  Json json = Json::object();
  for (const auto& [parts, character] : characters) json[parts] = character;
  signature.details["compositions"] = json;
}

SplitChecksumDetails SplitChecksumDetails::read(const Signature& signature) {
  const auto parse = [](const Json& json) {
    SplitChecksumDetails found;
    for (const std::string& split : json.keys()) {
      if (split == "valid") found.valid = json.at(split).as_string();
      if (split == "test") found.test = json.at(split).as_string();
    }
    return found;
  };
  return read_detail(signature, "split_checksums", parse).value_or(SplitChecksumDetails());
}

void SplitChecksumDetails::write(Signature& signature) const {
  if (valid) signature.details["split_checksums"]["valid"] = *valid;
  if (test) signature.details["split_checksums"]["test"] = *test;
}

void check_details(const Signature& signature) {
  LengthDetails::read(signature);
  SoundDetails::read(signature);
  AudioPairDetails::read(signature);
  SequencePairDetails::read(signature);
  // A plugin's "controls" and "targets" need not be names, so these two kinds are not always read whole.
  if (ControlDetails::has_ranges(signature)) ControlDetails::read(signature);
  read_count_detail(signature, "horizon");
  read_detail(signature, "targets", some_target_columns);
}

}  // namespace gyre
