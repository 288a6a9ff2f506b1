#include "data/audio/model_input.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"
#include "data/examples.hpp"

namespace gyre {
namespace {

/// The values of the model's controls, in its order.
std::vector<float> control_values(const Controls& controls, const std::string& location, const DataContext& context) {
  const ControlDetails trained = ControlDetails::read(*context.fitted);
  const std::vector<std::string>& names = trained.names;
  for (const auto& [name, value] : controls) {
    if (std::ranges::count(names, name) > 0) continue;
    fail<InputError>(location, ": the model has no control ", in_quotes(name),
                     names.empty() ? "" : "; " + suggestion(name, names));
  }
  std::vector<float> values;
  for (const std::string& name : names) {
    if (!controls.contains(name)) fail<InputError>(location, ": give a value for the control ", in_quotes(name));
    const double value = controls.at(name);
    if (trained.ranges) {
      const auto [lowest, highest] = trained.ranges->at(values.size());
      if (value < lowest || value > highest) {
        context.warn(message(location, ": ", in_quotes(name), " is ", Json(value).dump(),
                             ", but in training it was from ", Json(lowest).dump(), " to ", Json(highest).dump()));
      }
    }
    values.push_back(static_cast<float>(value));
  }
  return values;
}

}  // namespace

void require_channels(const Sound& sound, const std::string& path, std::int64_t channels) {
  if (sound.channels == channels) return;
  fail<InputError>(path, ": has ", sound.channels, " channel(s) where the model has ", channels,
                   "; channels are never mixed, so convert the file first");
}

Sound with_controls(const Sound& sound, const std::string& path, const Controls& controls, const std::string& location,
                    const DataContext& context) {
  if (const std::optional<std::int64_t> rate = SoundDetails::read(*context.fitted).sample_rate) {
    require_sample_rate(sound, path, *rate, "the model's training data");
  }
  const std::vector<float> values = control_values(controls, location, context);
  Sound result{sound.sample_rate, context.fitted->inputs.at(0).width(), {}};
  require_channels(sound, path, result.channels - std::ssize(values));
  result.samples.reserve(sound.frames() * result.channels);
  for (std::int64_t frame = 0; frame < sound.frames(); ++frame) {
    result.samples.append(sound.samples.slice(frame * sound.channels, sound.channels));
    result.samples.append(values);
  }
  return result;
}

Sound model_input(const std::string& path, const Controls& controls, const std::string& location,
                  const DataContext& context) {
  return with_controls(read_sound(path, context.warn), path, controls, location, context);
}

std::shared_ptr<const Split> whole_recording(Sound input, const Signature& signature) {
  Examples examples(signature, Reader::Purpose::predict);
  examples.end_example(input.frames());
  examples.columns[0].numbers = std::move(input.samples);
  return batched(std::move(examples), 1);
}

}  // namespace gyre
