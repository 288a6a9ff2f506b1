#pragma once

#include <string>

#include "gyre/train/callbacks.hpp"
#include "runtime/hardware.hpp"
#include "train/jobs/job_config.hpp"

namespace gyre {

/// Checks the config, the data and the hardware that training would use, and describes them with a table of layers.
std::string run_check_job(const ConfigSource& source, const Registry& registry, const Callbacks& callbacks,
                          const Hardware& hardware = {});

}  // namespace gyre
