#include "layers/network/preload.hpp"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/gzip_file.hpp"
#include "io/safetensors.hpp"

namespace gyre {
namespace {

constexpr std::size_t max_line_bytes = 1 << 20;

std::vector<std::string_view> fields_of(std::string_view line) {
  constexpr std::string_view spaces = " \t\r\n";
  std::vector<std::string_view> fields;
  for (std::size_t start = line.find_first_not_of(spaces); start != std::string_view::npos;) {
    const std::size_t end = line.find_first_of(spaces, start);
    fields.push_back(line.substr(start, end - start));
    start = line.find_first_not_of(spaces, end);
  }
  return fields;
}

std::optional<double> number_in(std::string_view field) {
  if (field.starts_with('+')) field.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  if (error != std::errc() || end != field.data() + field.size() || !std::isfinite(static_cast<float>(value)))
    return {};
  return value;
}

/// In Unicode's normal form C, as readers put their words.
std::string composed_word(std::string_view word) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  if (const icu::Normalizer2* form = icu::Normalizer2::getNFCInstance(status))
    form->normalizeUTF8(0, {word.data(), static_cast<std::int32_t>(word.size())}, sink, nullptr, status);
  if (status > U_ZERO_ERROR) fail("text cannot be normalised: ", u_errorName(status));
  return result;
}

/// Calls `use(fields, line)` for each line that is not empty.
template <class Use>
void for_each_line(const std::string& path, const Use& use) {
  std::string line;
  std::int64_t number = 1;
  const auto end_line = [&] {
    if (number == 1 && line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (const std::vector<std::string_view> fields = fields_of(line); !fields.empty()) use(fields, number);
    line.clear();
    ++number;
  };
  read_pieces(path, [&](std::string_view piece) {
    for (std::size_t end = 0; end != std::string_view::npos; piece.remove_prefix(end + 1)) {
      end = piece.find('\n');
      line += piece.substr(0, end);
      if (line.size() > max_line_bytes) fail(path, ":", number, ": the line is longer than 1 MiB");
      if (end != std::string_view::npos) end_line();
    }
  });
  end_line();
}

}  // namespace

void load_layer(Layer& layer, const std::string& path, const std::optional<std::string>& name_in_file) {
  std::map<std::string, std::string> other_types;
  TensorFile file = read_safetensors(path, other_types);
  const std::string prefix = name_in_file.value_or(layer.name()) + ".";
  std::map<std::string, Tensor> weights;
  for (const auto& [name, value] : file.tensors) {
    if (name.starts_with(prefix)) weights.emplace(name.substr(prefix.size()), value);
  }
  const auto is_under_prefix = [&](const auto& tensor) { return tensor.first.starts_with(prefix); };
  const bool is_named = !weights.empty() || std::ranges::any_of(other_types, is_under_prefix);
  if (!is_named && name_in_file) fail(path, " has no tensor whose name starts with ", in_quotes(prefix));
  if (!is_named) weights = std::move(file.tensors);

  const std::vector<Parameter> parameters = layer.parameters();
  const auto is_parameter = [&](const std::string& name) {
    return std::ranges::any_of(parameters,
                               [&](const Parameter& own) { return own.variable.name().ends_with("." + name); });
  };
  // Such as a mask, or the counter of PyTorch's batch norm, which has no effect when there is a momentum.
  std::erase_if(weights, [&](const auto& tensor) {
    return tensor.first.ends_with("num_batches_tracked") ||
           (!is_floating(tensor.second.dtype()) && !is_parameter(tensor.first));
  });
  for (const auto& [name, type] : other_types) {
    if (is_named ? name.starts_with(prefix) && is_parameter(name.substr(prefix.size())) : is_parameter(name))
      fail(path, ": ", in_quotes(name), " has the unsupported type ", in_quotes(type), "; save it as float32");
  }
  try {
    layer.load(weights);
  } catch (const Error& error) {
    const bool has_biases =
        std::ranges::any_of(weights, [](const auto& tensor) { return tensor.first.starts_with("bias"); });
    const bool lacks_bias = !has_biases && std::string_view(error.what()).find("lack \"bias") != std::string_view::npos;
    fail(path, ": ", error.what(), is_named ? "" : R"(; if the layer has another name there, give "init_layer")",
         lacks_bias ? R"(; for weights that were saved without biases, set "bias": false)" : "");
  }
}

void load_vectors(const Variable& table, const std::vector<std::string>& words, const std::string& path) {
  Tensor values = table.value().cast(float64);
  const auto size = static_cast<std::size_t>(values.shape()[1]);
  std::unordered_multimap<std::string, std::size_t> wanted;
  for (std::size_t row = 0; row < words.size(); ++row) wanted.emplace(composed_word(words[row]), row);
  // A row takes the first vector that is spelt as its word is, or else the first in another normal form.
  enum class Match : std::uint8_t { none, equivalent, exact };
  std::vector<Match> matches(words.size(), Match::none);

  bool first = true;
  for_each_line(path, [&](const std::vector<std::string_view>& fields, std::int64_t line) {
    // word2vec starts with the number of words and their size.
    if (std::exchange(first, false) && fields.size() == 2 && number_in(fields[0]) &&
        number_in(fields[1]) == static_cast<double>(size)) {
      return;
    }
    // Some of GloVe's words hold spaces, so a longer line is a fault only if the rest is all numbers.
    const bool too_long = fields.size() > size + 1 && std::all_of(fields.begin() + 1, fields.end(), number_in);
    if (fields.size() <= size || too_long) {
      fail(path, ":", line, ": expected a word and ", size, " numbers, as the layer's size is, but found ",
           fields.size() - 1);
    }
    if (fields.size() != size + 1) return;
    for (auto [found, end] = wanted.equal_range(composed_word(fields[0])); found != end; ++found) {
      const std::size_t row = found->second;
      const Match match = words[row] == fields[0] ? Match::exact : Match::equivalent;
      if (match <= matches[row]) continue;
      matches[row] = match;
      for (std::size_t column = 0; column < size; ++column) {
        const std::optional<double> value = number_in(fields[column + 1]);
        if (!value) fail(path, ":", line, ": ", in_quotes(fields[column + 1]), " is not a finite number");
        values.mutable_values<double>()[row * size + column] = *value;
      }
    }
  });
  if (std::ranges::count(matches, Match::none) == std::ssize(words))
    fail(path, " has none of the data's ", words.size(), " words");
  table.set(values.cast(table.value().dtype()));
}

}  // namespace gyre
