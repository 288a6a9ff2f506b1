#pragma once

#include "cli/command.hpp"
#include "train/jobs/job_config.hpp"

namespace gyre {

/// With `of_run`, the argument is a run folder.
inline void declare_config_arguments(Arguments& arguments, ConfigSource& config, bool of_run = false) {
  arguments.add(of_run ? "RUN" : "CONFIG", config.file, of_run ? "A run folder" : "A JSON config", {.required = true});
  arguments.add("--set", config.overrides, "Change one option, such as model.rnn.size=256",
                {.placeholder = "PATH=VALUE"});
  arguments.add("--data-dir", config.data_dir, "Where the config's paths start; by default, its folder",
                {.placeholder = "DIR"});
}

}  // namespace gyre
