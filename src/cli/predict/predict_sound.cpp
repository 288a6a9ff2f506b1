#include "cli/predict/predict_sound.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "cli/command.hpp"
#include "core/messages/message.hpp"
#include "core/options/plugin_types.hpp"

namespace gyre {
namespace {

Controls parse_controls(const std::vector<std::string>& arguments) {
  Controls controls;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.rfind('=');
    const char* end = argument.data() + argument.size();
    double value = 0;
    const std::from_chars_result parsed = std::from_chars(argument.data() + (equals + 1), end, value);
    if (equals == std::string::npos || parsed.ec != std::errc() || parsed.ptr != end ||
        !std::isfinite(static_cast<float>(value))) {
      fail<InputError>("--control ", argument, ": write a name and a number, such as gain=0.7");
    }
    if (!controls.emplace(argument.substr(0, equals), value).second) {
      fail<InputError>("--control ", argument, ": this control is given twice");
    }
  }
  return controls;
}

bool maps_samples(const Model& model) {
  const Json* data = model.config().find("data");
  const Json* type = data != nullptr ? data->find("type") : nullptr;
  // An imported model names no data, and is taken for what its shape allows.
  if (type != nullptr && qualified_type(*data) != "audio_pair") return false;
  const std::vector<Field>& inputs = model.signature().inputs;
  return model.causal() && inputs.size() == 1 && inputs[0].per_step() && !inputs[0].is_label() &&
         inputs[0].shape.size() == 1 && model.outputs().size() == 1 && model.outputs()[0].per_step;
}

}  // namespace

bool names_wav(const std::string& path) {
  return std::ranges::equal(std::filesystem::path(path).extension().string(), std::string_view(".wav"),
                            [](char a, char b) { return a == b || (b != '.' && a == b - 'a' + 'A'); });
}

Sound sound_input(const Model& model, const std::string& path, const std::vector<std::string>& controls) {
  if (!maps_samples(model)) {
    fail<InputError>("-o FILE.wav and --control need a model that turns sound into sound, as one trained on ",
                     "\"audio_pair\" data does; this one's predictions are JSON Lines");
  }
  return model_input(path, parse_controls(controls), "--control",
                     {.fitted = &model.signature(), .warn = CommandContext::warn});
}

Sound predict_sound(const Model& model, const Sound& input) {
  Stream stream = model.stream();
  Sound output{input.sample_rate, static_cast<std::int64_t>(stream.output_size()), {}};
  output.samples.resize(input.frames() * output.channels);
  for (std::int64_t frame = 0; frame < input.frames(); ++frame) {
    stream.step(std::span(input.samples).subspan(frame * input.channels, input.channels),
                std::span(output.samples).subspan(frame * output.channels, output.channels));
  }
  if (!std::ranges::all_of(output.samples, [](float sample) { return std::isfinite(sample); })) {
    fail("the model's output holds numbers that are not finite, so no sound is written");
  }
  return output;
}

}  // namespace gyre
