// The "ts" reader: the formats of the UEA and UCR archives.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/arrays/sequences.hpp"
#include "data/files/text_file.hpp"
#include "data/readers.hpp"
#include "data/table/cells.hpp"
#include "data/time/style.hpp"
#include "data/words.hpp"

namespace gyre {
namespace {

using Pieces = std::vector<std::string_view>;
using Channels = std::vector<std::vector<double>>;

constexpr double missing = std::numeric_limits<double>::quiet_NaN();
/// Channels of unequal lengths or times are filled up, with so many missing values in a file at most.
constexpr std::size_t max_filled_values = 1 << 25;

/// Nothing is cut within parentheses, where a time may hold colons.
Pieces cut(std::string_view text, char separator) {
  Pieces pieces;
  std::size_t begin = 0;
  bool enclosed = false;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size() && (text[i] == '(' || text[i] == ')')) enclosed = text[i] == '(';
    if (i < text.size() && (enclosed || text[i] != separator)) continue;
    pieces.push_back(trimmed(text.substr(begin, i - begin)));
    begin = i + 1;
  }
  return pieces;
}

double number_of(std::string_view text) {
  std::optional<double> value = parse_plain_number(text);
  if (const auto written = value ? std::nullopt : parse_number(text); written && !written->ambiguous)
    value = written->value;
  if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return *value;
  if (!is_missing(text)) fail<InputError>(in_quotes(text), " is not a number that float32 holds, with a decimal point");
  return missing;
}

std::vector<double> numbers_of(std::span<const std::string_view> pieces) {
  std::vector<double> values(pieces.size());
  std::ranges::transform(pieces, values.begin(), number_of);
  return values;
}

/// Adds to `filled` what a series of `given` values lacks.
void count_filling(std::size_t channels, std::size_t steps, std::size_t given, std::size_t& filled) {
  filled += channels * steps - given;
  if (filled > max_filled_values)
    fail<InputError>("the channels differ so much in length that over ", max_filled_values, " values are missing");
}

/// There is a step for each time that any channel has.
Channels aligned_by_time(const Pieces& channels, std::size_t& filled) {
  std::vector<std::map<double, double>> stamped(channels.size());
  std::map<double, std::size_t> steps;
  std::size_t given = 0;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    for (const std::string_view pair : channels[i].empty() ? Pieces() : cut(channels[i], ',')) {
      const std::size_t comma = pair.rfind(',');
      if (!pair.starts_with('(') || !pair.ends_with(')') || comma == std::string_view::npos)
        fail<InputError>("expected (time,value), since @timeStamps is true, but found ", in_quotes(pair));
      const std::string_view stamp = trimmed(pair.substr(1, comma - 1));
      const std::optional<Time> time = parse_time(stamp, "auto");
      if (!time || time->order == Time::Order::ambiguous)
        fail<InputError>(in_quotes(stamp), " is neither a number nor a time such as 2024-01-31 12:00:00");
      if (!stamped[i].emplace(time->value, number_of(trimmed(pair.substr(comma + 1, pair.size() - comma - 2)))).second)
        fail<InputError>("a channel has the time ", in_quotes(stamp), " twice");
      steps[time->value];
      ++given;
    }
  }
  count_filling(channels.size(), steps.size(), given, filled);
  std::size_t count = 0;
  for (auto& [time, step] : steps) step = count++;
  Channels result(channels.size(), std::vector(count, missing));
  for (std::size_t i = 0; i < channels.size(); ++i) {
    for (const auto& [time, value] : stamped[i]) result[i][steps.at(time)] = value;
  }
  return result;
}

class TsParser {
 public:
  TsParser(const std::string& path, bool needs_targets, std::optional<bool> labels)
      : needs_targets_(needs_targets), labels_(labels.value_or(true)) {
    result.path = path;
  }

  void take(std::string_view line, std::int64_t number) {
    if (line.find_first_not_of(" \t,;") == std::string_view::npos || line[0] == '#' || line[0] == '%') return;
    if (line[0] == '@') return take_tag(words_of(ascii_lower_case(line), /*punctuation=*/false));
    if (has_tags_ && !in_data_) fail<InputError>("expected a line that starts with @, or @data before the series");
    result.lines.push_back(number);
    has_tags_ ? take_uea(line) : take_ucr(line);
  }

  Sequences result;

 private:
  void take_tag(const Sentence& words) {
    if (in_data_ || result.size() > 0) fail<InputError>("the lines that start with @ must come before the series");
    has_tags_ = true;
    const std::string& tag = words[0];
    const bool is_set = words.size() > 1 && words[1] == "true";
    if (tag == "@timestamps") stamped_ = is_set;
    if ((tag == "@dimensions" || tag == "@dimension") && words.size() > 1)
      std::from_chars(words[1].data(), words[1].data() + words[1].size(), declared_channels_);
    if ((tag == "@classlabel" || tag == "@targetlabel") && is_set) {
      has_target_ = true;
      labels_ = tag == "@classlabel";
      declared_.assign(words.begin() + 2, words.end());
    }
    if (tag == "@attribute") {
      fail<InputError>(
          R"(this is ARFF or .tsf. For ARFF, use the data set's .ts or .tsv files; for .tsf, set "type" to "csv")");
    }
    in_data_ = tag == "@data";
    if (in_data_ && needs_targets_ && !has_target_)
      fail<InputError>("the series have no targets: neither @classLabel nor @targetLabel is true");
  }

  /// 0 if nothing has settled it yet.
  std::int64_t expected_channels() const { return result.size() > 0 ? result.input.width() : declared_channels_; }

  void take_uea(std::string_view line) {
    Pieces pieces = cut(line, ':');
    if (has_target_) {
      if (pieces.size() < 2) fail<InputError>("expected a colon and then the target, at the end of the line");
      add_target(pieces.back());
      pieces.pop_back();
    } else if (pieces.size() > 1 && pieces.back().empty() && std::ssize(pieces) != expected_channels()) {
      // aeon writes a colon after each channel, even where no target follows.
      pieces.pop_back();
    }
    if (stamped_) return add_series(aligned_by_time(pieces, filled_));
    Channels channels;
    for (const std::string_view channel : pieces) channels.push_back(numbers_of(cut(channel, ',')));
    add_series(channels);
  }

  /// The class, and then the values.
  void take_ucr(std::string_view line) {
    constexpr std::string_view separators = "\t;, ";
    const auto* separator = std::ranges::find_if(separators, [&](char c) { return line.find(c) != line.npos; });
    if (separator == separators.end()) fail<InputError>("expected a class and then numbers, with tabs between them");
    Pieces pieces = cut(line, *separator);
    if (*separator == ' ') std::erase(pieces, "");
    for (std::string_view& piece : pieces) {
      if (piece.size() > 1 && piece.starts_with('"') && piece.ends_with('"')) piece = piece.substr(1, piece.size() - 2);
    }
    const std::optional<double> number = parse_plain_number(pieces[0]);
    // The archive's older files write the class 1 as 1.0000000e+00.
    add_target(number && labels_ ? TimeStyle().text({*number}) : std::string(pieces[0]));
    add_series({numbers_of(std::span(pieces).subspan(1))});
  }

  void add_target(std::string_view text) {
    if (!needs_targets_) return;
    if (!labels_) {
      result.target.shape = {1};
      result.targets.push_back(number_of(text));
    } else if (text.empty() || text == "?") {
      result.targets.push_back(missing);
    } else if (declared_.empty() || std::ranges::count(declared_, ascii_lower_case(text)) > 0) {
      result.add_label(std::string(text));
    } else {
      fail<InputError>("the line ends in ", in_quotes(text), ", which @classLabel does not list");
    }
  }

  void add_series(const Channels& channels) {
    if (result.size() == 0) result.input.shape = {std::ssize(channels)};
    if (result.input.width() != std::ssize(channels))
      fail<InputError>("expected ", result.input.width(), " channels, as in the first series, but found ",
                       channels.size());
    std::size_t steps = 0;
    std::size_t given = 0;
    for (const std::vector<double>& channel : channels) {
      steps = std::max(steps, channel.size());
      given += channel.size();
    }
    count_filling(channels.size(), steps, given, filled_);
    for (std::size_t step = 0; step < steps; ++step) {
      for (const std::vector<double>& channel : channels)
        result.exact.push_back(step < channel.size() ? channel[step] : missing);
    }
    result.end_example();
  }

  bool needs_targets_;
  bool labels_;
  bool has_tags_ = false;
  bool in_data_ = false;
  bool stamped_ = false;
  bool has_target_ = false;
  Sentence declared_;
  std::int64_t declared_channels_ = 0;
  std::size_t filled_ = 0;
};

class TsReader final : public SequenceReader {
 public:
  explicit TsReader(const Options& options) : SequenceReader(options, /*of_images=*/false) {}

 private:
  Sequences read_file(const Request& request) const override {
    const LargeVector<char> text = read_large_text(request.path);
    TsParser parser(request.path, request.needs_targets, request.labels);
    std::int64_t number = 0;
    try {
      for (const std::string_view line : lines_of(view_of(text))) parser.take(trimmed(line), ++number);
    } catch (const InputError& error) {
      fail<InputError>(request.path, ':', number, ": ", error.what());
    }
    if (parser.result.size() == 0) fail<InputError>(request.path, ": holds no series");
    return std::move(parser.result);
  }
};

}  // namespace

std::unique_ptr<Reader> make_ts_reader(const Options& options) { return std::make_unique<TsReader>(options); }

}  // namespace gyre
