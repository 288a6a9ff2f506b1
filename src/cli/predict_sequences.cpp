#include "cli/predict_sequences.hpp"

#include <cmath>

namespace gyre {
namespace {

Json describe(const Hypothesis& hypothesis) {
  if (std::isnan(hypothesis.score)) return {{"output", Json()}, {"score", Json()}};
  return {{"output", hypothesis.text}, {"score", static_cast<float>(hypothesis.score)}};
}

}  // namespace

void add_beam_size_argument(Arguments& arguments, DecodeOptions& options) {
  arguments.add("--beam-size", options.beam_size,
                "For a model that writes sequences, the hypotheses kept at each step; by default 1, which is greedy",
                {.placeholder = "N"});
}

Json decoded_line(const std::vector<Hypothesis>& hypotheses, const DecodeOptions& options) {
  Json line = describe(hypotheses.at(0));
  if (options.best == 1) return line;
  line["best"] = Json::array();
  for (const Hypothesis& hypothesis : hypotheses) line["best"].push_back(describe(hypothesis));
  return line;
}

}  // namespace gyre
