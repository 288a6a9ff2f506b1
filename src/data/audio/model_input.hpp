#pragma once

#include <map>
#include <string>

#include "data/audio/sound.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// The settings of knobs, by name.
using Controls = std::map<std::string, double>;

/// What the model of `context.fitted` takes for a recording: at each frame, its channels and then the controls.
/// `location` says where the controls were given, for errors.
Sound model_input(const std::string& path, const Controls& controls, const std::string& location,
                  const DataContext& context);

/// The same for a recording that was read from `path`.
Sound with_controls(const Sound& sound, const std::string& path, const Controls& controls, const std::string& location,
                    const DataContext& context);

void require_channels(const Sound& sound, const std::string& path, std::int64_t channels);

/// The result of `model_input` as one example.
std::shared_ptr<const Split> whole_recording(Sound input, const Signature& signature);

}  // namespace gyre
