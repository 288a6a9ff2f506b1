#include "data/jsonl/json_lines.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/files/text_file.hpp"
#include "data/known_form.hpp"
#include "io/tokens.hpp"

namespace gyre {
namespace {

/// Appends values of one field to its column. Faults are thrown without their location.
class ColumnWriter {
 public:
  explicit ColumnWriter(Examples::Column& column)
      : column_(column), vocabulary_(column.field.labels), known_form_(column.field.labels, "") {}

  /// `steps` is -1 until a field of the example decides it.
  void add_example(const Json& value, std::int64_t& steps) {
    if (!column_.field.per_step()) return add_row(value);
    if (value.is_null() && column_.is_target) {
      for (std::int64_t step = 0; step < steps; ++step) add_row(value);
      steps = std::max<std::int64_t>(steps, 0);
      return;
    }
    if (!value.is_array()) fail<InputError>("expected a list with an item for each step, not ", excerpt(value));
    if (steps < 0) steps = std::ssize(value.items());
    if (std::ssize(value.items()) != steps)
      fail<InputError>("has ", value.items().size(), " steps, but the input has ", steps,
                       column_.is_target && column_.field.is_label() ? R"(; a transcript needs "target_unit")" : "");
    for (std::int64_t step = 0; step < steps; ++step) {
      try {
        add_row(value.items()[step]);
      } catch (const InputError& error) {
        fail<InputError>("step ", step + 1, ": ", error.what());
      }
    }
  }

 private:
  void add_row(const Json& row) {
    if (row.is_null() && !column_.is_target) refuse_null();
    if (column_.field.is_label()) return add_label(row);
    const std::int64_t width = column_.row_size();
    if (row.is_null()) {
      for (std::int64_t i = 0; i < width; ++i) add_number(row);
    } else if (row.is_array() && std::ssize(row.items()) == width) {
      for (const Json& number : row.items()) add_number(number);
    } else if (!row.is_array() && width == 1) {
      add_number(row);
    } else {
      fail<InputError>("expected a row of ", width, width == 1 ? " number" : " numbers",
                       " as in the first training example, not ", excerpt(row));
    }
  }

  void add_number(const Json& value) {
    if (value.is_null()) {
      if (!column_.is_target) refuse_null();
      column_.add_number(std::numeric_limits<double>::quiet_NaN());
      return;
    }
    const double number = value.is_bool() ? static_cast<double>(value.as_bool()) : value.as_number();
    if (std::abs(number) > std::numeric_limits<float>::max())
      fail<InputError>(excerpt(value), " is too large for float32");
    column_.add_number(number);
  }

  void add_label(const Json& value) {
    std::int32_t position = Field::missing_label;
    if (!value.is_null()) {
      const std::string label = known_form_(label_text(value));
      position = vocabulary_.find(label);
      if (position < 0) {
        fail<InputError>(excerpt(value), " is not a label of the training data; ",
                         suggestion(label, column_.field.labels));
      }
    }
    column_.labels.push_back(position);
  }

  [[noreturn]] static void refuse_null() { fail<InputError>("an input cannot be null; only a target may be missing"); }

  Examples::Column& column_;
  Vocabulary vocabulary_;
  KnownForm known_form_;
};

}  // namespace

JsonLines::JsonLines(std::vector<std::string> paths) : paths_(std::move(paths)) {
  for (const std::string& path : paths_) {
    std::int64_t number = 0;
    for (std::string_view rest = view_of(texts_.emplace_back(read_large_text(path))); !rest.empty();) {
      const std::string_view text = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(text.size() + 1, rest.size()));
      ++number;
      if (text.find_first_not_of(" \t") != std::string_view::npos) lines_.push_back({text, &path, number});
    }
  }
}

std::string JsonLines::Line::location() const { return message(*path, ':', number); }

Json JsonLines::Line::parse() const {
  const std::string_view content = text.substr(text.find_first_not_of(" \t"));
  if (!content.starts_with('{') || content == "{") {
    fail<InputError>(location(),
                     R"(: expected a whole object on each line, such as {"input": [[1.0], [2.0]], "target": [3.0]})");
  }
  return Json::parse(text, location());
}

const Json& JsonLines::Line::value(const Json& object, const std::string& key) const {
  if (const Json* found = object.find(key)) return *found;
  const std::vector<std::string> wanted = {key};
  for (const std::string& other : object.keys()) {
    if (!nearest_name(other, wanted).empty()) {
      fail<InputError>(location(), ": the key ", in_quotes(key), " is missing, but there is ", in_quotes(other),
                       "; rename it, or name it in the data's \"inputs\" or \"targets\"");
    }
  }
  fail<InputError>(location(), ": the key ", in_quotes(key), " is missing; the line has ", excerpt(object.keys()));
}

std::string label_text(const Json& value) {
  if (value.is_string()) return value.as_string();
  if (value.is_integer()) return std::to_string(value.as_integer());
  if (!value.is_bool()) fail<InputError>("expected a label (a string or a whole number), not ", excerpt(value));
  return value.dump();
}

Examples read_examples(std::span<const JsonLines::Line> lines, const Signature& signature, Reader::Purpose purpose) {
  Examples examples(signature, purpose);
  std::vector<ColumnWriter> writers(examples.columns.begin(), examples.columns.end());
  for (const JsonLines::Line& line : lines) {
    const Json object = line.parse();
    std::int64_t steps = -1;
    for (std::size_t i = 0; i < writers.size(); ++i) {
      const std::string& key = examples.columns[i].field.name;
      const Json& value = line.value(object, key);
      try {
        writers[i].add_example(value, steps);
      } catch (const InputError& error) {
        fail<InputError>(line.location(), ": ", in_quotes(key), ": ", error.what());
      }
    }
    examples.end_example(std::max<std::int64_t>(steps, 0));
  }
  return examples;
}

std::vector<Transcript> read_transcripts(std::span<const JsonLines::Line> lines, const std::string& key,
                                         const std::string& unit) {
  const auto is_token = [](const Json& item) { return item.is_integer() || item.is_string(); };
  std::vector<Transcript> transcripts;
  for (const JsonLines::Line& line : lines) {
    const Json object = line.parse();
    const Json& value = line.value(object, key);
    Transcript& transcript = transcripts.emplace_back(Transcript{.location = line.location()});
    if (value.is_string()) {
      transcript.tokens = transcript_tokens(value.as_string(), unit);
    } else if (value.is_array() && std::ranges::all_of(value.items(), is_token)) {
      for (const Json& item : value.items()) transcript.tokens.push_back(label_text(item));
    } else {
      fail<InputError>(line.location(), ": ", in_quotes(key), ": expected a text or a list of tokens, not ",
                       excerpt(value));
    }
  }
  return transcripts;
}

std::shared_ptr<const Split> read_json_lines(const std::string& path, const Signature& signature,
                                             Reader::Purpose purpose, std::int64_t batch_size) {
  const JsonLines file({path});
  if (file.lines().empty()) fail<InputError>(path, ": the file holds no examples");
  const bool can_pad =
      std::ranges::all_of(signature.inputs, [](const Field& field) { return field.ragged || !field.per_step(); });
  return batched(read_examples(file.lines(), signature, purpose), can_pad ? batch_size : 1);
}

}  // namespace gyre
