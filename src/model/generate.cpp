#include <algorithm>
#include <cmath>
#include <random>

#include "core/message.hpp"
#include "core/tokens.hpp"
#include "gyre/model/model.hpp"

namespace gyre {
namespace {

/// `uniform` is from [0, 1). The standard's distributions differ between platforms, so none is used.
std::int32_t sample(const std::vector<float>& probabilities, double temperature, double uniform) {
  if (!std::ranges::all_of(probabilities, [](float p) { return std::isfinite(p) && p >= 0; })) {
    fail("generate: the model's output is not a list of probabilities");
  }
  const auto likeliest = std::ranges::max_element(probabilities);
  if (temperature == 0 || *likeliest == 0) return static_cast<std::int32_t>(likeliest - probabilities.begin());
  std::vector<double> running_sums;
  double total = 0;
  for (const double p : probabilities) running_sums.push_back(total += std::pow(p / *likeliest, 1 / temperature));
  return static_cast<std::int32_t>(std::upper_bound(running_sums.begin(), running_sums.end() - 1, uniform * total) -
                                   running_sums.begin());
}

/// Joins tokens into text.
class TextWriter {
 public:
  TextWriter(bool by_word, std::string_view prompt)
      : by_word_(by_word), needs_space_(!prompt.empty() && prompt.back() != ' ' && prompt.back() != '\n') {}

  void add(const std::string& token) {
    const bool ends_line = by_word_ && token == end_of_line_token;
    if (by_word_ && needs_space_ && !ends_line) text += ' ';
    text += ends_line ? "\n" : token;
    needs_space_ = !ends_line;
  }

  std::string text;

 private:
  bool by_word_;
  bool needs_space_;
};

}  // namespace

std::string Model::generate(const GenerateOptions& options) const {
  const std::string& unit = signature().text_unit;
  if (unit.empty()) fail<InputError>(R"(only a model that was trained on "text" data can generate; use predict)");
  if (options.length < 0 || options.temperature < 0 || !std::isfinite(options.temperature)) {
    fail("generate: the length and the temperature must be 0 or more");
  }
  const std::vector<std::string>& labels = signature().inputs[0].labels;
  Stream steps = stream();
  if (steps.input_size() != 1 || steps.output_size() != labels.size()) {
    fail<InputError>("the model cannot generate, since it does not give one probability for each of its ",
                     labels.size(), " tokens");
  }
  const Vocabulary vocabulary(labels);
  std::vector<std::int32_t> pending = vocabulary.encode(options.prompt, unit, "the prompt");
  // With no prompt, the text starts as a line does.
  if (pending.empty()) pending = {std::max(0, vocabulary.find(unit == "word" ? end_of_line_token : "\n"))};

  std::mt19937_64 random(options.seed);
  std::vector<float> probabilities(labels.size());
  TextWriter writer(unit == "word", options.prompt);
  for (std::int64_t written = 0; written < options.length; ++written) {
    for (const std::int32_t token : pending) {
      const auto position = static_cast<float>(token);
      steps.step({&position, 1}, probabilities);
    }
    pending = {sample(probabilities, options.temperature, static_cast<double>(random() >> 11U) * 0x1p-53)};
    writer.add(labels[pending[0]]);
  }
  return writer.text;
}

}  // namespace gyre
