#include <algorithm>
#include <cmath>
#include <random>

#include "core/messages/message.hpp"
#include "gyre/model/model.hpp"
#include "io/tokens.hpp"
#include "model/decoding/sampling.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_length = 100'000'000;

std::int32_t sample(const std::vector<float>& probabilities, const GenerateOptions& options, std::mt19937_64& random) {
  if (!std::ranges::all_of(probabilities, [](float p) { return std::isfinite(p) && p >= 0; })) {
    fail("generate: the model's output is not a list of probabilities");
  }
  const auto likeliest = std::ranges::max_element(probabilities);
  if (options.temperature == 0 || *likeliest == 0) return static_cast<std::int32_t>(likeliest - probabilities.begin());
  std::vector<double> weights(probabilities.begin(), probabilities.end());
  for (double& weight : weights) weight = std::pow(weight / *likeliest, 1 / options.temperature);
  return draw(std::move(weights), options.top_k, options.top_p, random);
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
  if (options.length < 0 || options.length > max_length)
    fail<InputError>("the length must be from 0 to ", max_length, ", not ", options.length);
  check_sampling(options.temperature, options.top_k, options.top_p);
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
    pending = {sample(probabilities, options, random)};
    writer.add(labels[pending[0]]);
  }
  return writer.text;
}

}  // namespace gyre
