#pragma once

#include "cli/command.hpp"
#include "train/jobs/job_config.hpp"

namespace gyre {

inline void declare_config_arguments(Arguments& arguments, ConfigSource& config) {
  arguments.add("CONFIG", config.file, "A JSON config", {.required = true});
  arguments.add("--set", config.overrides, "Change one option, such as model.rnn.size=256",
                {.placeholder = "PATH=VALUE"});
  arguments.add("--data-dir", config.data_dir, "Where the config's paths start; by default, its folder",
                {.placeholder = "DIR"});
}

}  // namespace gyre
