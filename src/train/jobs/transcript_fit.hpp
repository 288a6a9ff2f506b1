#pragma once

#include <functional>
#include <string>

#include "gyre/data/reader.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {

/// Warns of each example whose transcript needs more steps than the model's output has for it, and throws `InputError`
/// if no example is left. Only the model can tell, since its layers may shorten a sequence.
void check_transcripts_fit(const SavedModel& model, const Split& split,
                           const std::function<void(const std::string&)>& warn);

}  // namespace gyre
