#pragma once

#include "model/file/saved_model.hpp"

namespace gyre {

/// Throws if a loaded model's config, signature and outputs contradict each other where readers, decoders and exporters
/// rely on them.
void check_consistency(const SavedModel& model);

}  // namespace gyre
