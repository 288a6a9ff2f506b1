#pragma once

#include <string>

#include "gyre/data/reader.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {

/// HTML that shows where a decoder's attention lay for a few rows of a batch. Empty for a model with no such attention.
std::string view_alignments(const SavedModel& model, const Batch& batch, int threads);

}  // namespace gyre
