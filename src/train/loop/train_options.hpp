#pragma once

#include "gyre/core/options.hpp"
#include "gyre/train/train_options.hpp"

namespace gyre {

/// Declares the options of a config's "train" section, apart from those of `InitialWeights`.
TrainOptions read_train_options(const Options& train);

/// Throws for options that contradict each other. Call it after `Options::finish`.
void check_train_options(const TrainOptions& settings, const Options& train);

/// The "train" section that gives `settings`. Throws for whatever a config could not say.
Json checked_json(const TrainOptions& settings);

}  // namespace gyre
