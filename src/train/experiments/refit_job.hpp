#pragma once

#include <string>

#include "train/jobs/train_job.hpp"

namespace gyre {

/// What `gyre refit` trains: the config of the run folder `job.config.file`, with its validation and test data among
/// the training data, and with all that validation chose fixed. `job.config.overrides` win over those choices. By
/// default, it goes into the run's folder with "_refit" after its name.
TrainJob refit_job(TrainJob job, const Registry& registry, const Callbacks& callbacks);

}  // namespace gyre
