#pragma once

#include <string>

#include "gyre/data/reader.hpp"
#include "gyre/train/callbacks.hpp"
#include "runtime/hardware.hpp"

namespace gyre {

// What all jobs tell their caller.
void warn(const Callbacks& callbacks, const std::string& text);
/// A reader's context, whose warnings go to `callbacks`.
DataContext data_context(const std::string& folder, std::uint64_t seed, const Callbacks& callbacks);

/// Throws for a GPU that is not there.
std::string describe_hardware(const Hardware& hardware);
/// Also finds out that there is none before any data is read.
void announce_gpu(const Device& device, const Callbacks& callbacks);

}  // namespace gyre
