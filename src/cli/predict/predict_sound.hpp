#pragma once

#include <string>
#include <vector>

#include "data/audio/model_input.hpp"
#include "gyre/model/model.hpp"

namespace gyre {

/// Whether a path ends in ".wav", in any letter case.
bool names_wav(const std::string& path);

/// The model's input for a recording. Each of `controls` is "NAME=VALUE". Throws `InputError` unless the model turns
/// samples into samples.
Sound sound_input(const Model& model, const std::string& path, const std::vector<std::string>& controls);

/// The model's output for `sound_input`, from its initial state.
Sound predict_sound(const Model& model, const Sound& input);

}  // namespace gyre
