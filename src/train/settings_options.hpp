#pragma once

#include "gyre/core/options.hpp"
#include "gyre/train/settings.hpp"

namespace gyre {

/// Declares the options of a config's "train" section, apart from those of `InitialWeights`.
TrainSettings read_train_settings(const Options& train);

/// Throws for options that contradict each other. Call it after `Options::finish`.
void check_train_settings(const TrainSettings& settings, const Options& train);

/// The "train" section that gives `settings`. Throws for whatever a config could not say.
Json checked_json(const TrainSettings& settings);

}  // namespace gyre
