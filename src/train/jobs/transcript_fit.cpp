#include "train/jobs/transcript_fit.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "data/batch_parts.hpp"
#include "data/examples.hpp"
#include "gyre/runtime/function.hpp"
#include "train/evaluation/decoders.hpp"
#include "train/saved_network.hpp"

namespace gyre {
namespace {

constexpr std::size_t max_warnings = 10;

/// A blank must part equal neighbours.
std::int64_t steps_needed(const std::vector<std::int32_t>& tokens) {
  std::int64_t steps = std::ssize(tokens);
  for (std::size_t i = 1; i < tokens.size(); ++i) steps += tokens[i] == tokens[i - 1] ? 1 : 0;
  return steps;
}

std::string location_of(const Split& split, std::int64_t index, std::int64_t row) {
  const auto* named = dynamic_cast<const NamedSplit*>(&split);
  const std::string location = named != nullptr ? named->location(0, index, row) : "";
  return location.empty() ? message("example ", row + 1, " of batch ", index + 1) : location;
}

void check_output(const SavedModel& model, const SavedModel::Output& output, const Split& split,
                  const std::function<void(const std::string&)>& warn) {
  const Expr lengths = output.lengths.defined()
                           ? output.lengths
                           : broadcast_to(model.graph->value_of(output.value.shape(0)), {output.value.shape(1)});
  const Function steps_of = compile(expressions_of(model.inputs), {lengths}, {.threads = 1});
  std::vector<std::string> problems;
  std::int64_t usable = 0;
  // Of a large split, a sample shows whether the frames are too long.
  constexpr std::int64_t sampled_batches = 200;
  const std::int64_t batches =
      is_large(split, model.signature) ? std::min(sampled_batches, split.batches()) : split.batches();
  std::int64_t checked = 0;
  for (std::int64_t index = 0; index < split.batches() && (index < batches || usable == 0); ++index) {
    for (const auto& [first_row, batch] : share_of_batch(split, model.signature, 0, index).parts) {
      const auto steps = steps_of.call(arguments_of(batch, model.inputs))[0].to_vector<std::int64_t>();
      std::int64_t row = 0;
      for (const std::vector<std::int32_t>& tokens : target_tokens(batch, *model.signature.find(output.target))) {
        if (steps_needed(tokens) > steps[row]) {
          problems.push_back(message(location_of(split, index, first_row + row), ": the transcript needs ",
                                     steps_needed(tokens), " steps, and the model's output has ", steps[row]));
        } else if (std::ranges::all_of(tokens, [](std::int32_t token) { return token >= 0; })) {
          ++usable;
        }
        ++row;
      }
      checked += row;
    }
  }
  // Training is shuffled. Shorter messages come first, so that line 9 is before line 10.
  std::ranges::sort(problems, {}, [](const std::string& text) { return std::pair(text.find(": the"), text); });
  if (usable == 0) {
    fail<InputError>(
        problems.empty() ? location_of(split, 0, 0) + ": the transcript has an unknown token" : problems[0],
        ", and no other example is usable either; check the transcripts, or use shorter frames or strides");
  }
  for (std::size_t i = 0; warn && i < std::min(problems.size(), max_warnings); ++i) {
    warn(problems[i] + ", so it adds nothing to the loss or the gradient");
  }
  if (warn && problems.size() > max_warnings) {
    warn(message(problems.size() - max_warnings, " more of these ", checked,
                 " examples are too short for their transcripts"));
  }
}

}  // namespace

void check_transcripts_fit(const SavedModel& model, const Split& split,
                           const std::function<void(const std::string&)>& warn) {
  for (const SavedModel::Output& output : model.outputs) {
    if (output.decoding == "ctc") check_output(model, output, split, warn);
  }
}

}  // namespace gyre
