#include "train/jobs/job_config.hpp"

#include <filesystem>

#include "data/readers.hpp"
#include "io/config.hpp"
#include "train/evaluation/thresholds.hpp"
#include "train/experiments/search_space.hpp"
#include "train/loop/train_options.hpp"

namespace gyre {

JobConfig::JobConfig(const Options& options, const Registry& registry)
    : root(options),
      seed(static_cast<std::uint64_t>(root.get<std::int64_t>(
          "seed", 1, "Decides the initial weights, the order of the examples and random draws.", at_least(0)))),
      data_dir(root.get("data_dir", ".", "Where the config's paths start, relative to its own folder.")),
      data(root.required_typed("data", "What to learn from.", registry.family<Reader>())),
      network(root, registry),
      train(root.section("train", "How to learn it.")),
      settings(read_train_options(train)),
      init(train) {
  declare_threshold_options(train);
  read_search_space(root);
}

JobConfig JobConfig::load(const ConfigSource& source, const Registry& registry) {
  namespace fs = std::filesystem;
  JobConfig config(Options(read_config(source.file, source.overrides), source.file), registry);
  config.root.finish();
  config.network.check(builtin_input_names(config.data));
  config.init.check();
  check_train_options(config.settings, config.train);

  const fs::path folder =
      source.data_dir.empty() ? fs::path(source.file).parent_path() / config.data_dir : fs::path(source.data_dir);
  config.data_dir = fs::weakly_canonical(fs::absolute(folder / ".")).string();
  return config;
}

Json JobConfig::filled() const {
  Json config = root.filled();
  config.erase("data_dir");
  config.erase("search");
  return config;
}

void declare_config(const Options& options, const Registry& registry) { const JobConfig declared(options, registry); }

}  // namespace gyre
