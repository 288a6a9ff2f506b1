#include <CLI/CLI.hpp>
#include <iostream>

#include "cells.hpp"
#include "measure.hpp"
#include "runtime/cuda_module.hpp"
#include "workloads_text.hpp"

namespace {

int run(int argc, char** argv) {
  using gyre::Json;
  namespace bench = gyre::bench;

  const Json workloads = Json::parse(bench::workloads_text);
  std::vector<std::string> cells = workloads.at("cells").keys();
  std::vector<std::string> shapes = workloads.at("shapes").keys();
  std::vector<std::string> modes{"train", "infer"};
  std::string device;
  bench::Settings settings;
  bench::Workload chosen;

  CLI::App app("Times recurrent layers, and prints a line of JSON for each measurement.");
  app.add_option("--cells", cells)->check(CLI::IsMember(bench::cell_names()));
  app.add_option("--shapes", shapes)->check(CLI::IsMember(workloads.at("shapes").keys()));
  app.add_option("--modes", modes, "'step' calls Stream::step once for each step of a shape with one row")
      ->check(CLI::IsMember({"train", "infer", "step"}));
  app.add_option("--seconds", settings.seconds, "For each measurement")->check(CLI::Range(0.0, 3600.0));
  app.add_option("--threads", settings.threads)->check(CLI::Range(1, 1024));
  app.add_option("--device", device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_flag("--tf32", settings.device.tf32, "Let a GPU round the factors of large products to 10 bits");
  app.add_option("--steps", chosen.steps, "In place of the shape's")->check(CLI::Range(1, 1 << 24));
  app.add_option("--batch", chosen.batch, "In place of the shape's")->check(CLI::Range(1, 1 << 16));
  app.add_option("--hidden", chosen.hidden, "In place of the shape's")->check(CLI::Range(1, 1 << 14));
  app.add_flag("--ragged", settings.ragged, "Spread the rows' lengths evenly from 1 to the number of steps");
  app.add_flag("--impulse", settings.impulse, "One step of noise, then silence, with the biases at zero");
  app.add_flag("--profile", settings.profile, "Print the schedule and where the time goes");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  if (device == "cuda") settings.device.kind = gyre::Device::Kind::cuda;
  if (device == "cuda" ? std::ranges::count(modes, "step") > 0 : settings.device.tf32) {
    std::cerr << "gyre-bench: --tf32 needs --device cuda, and the mode 'step' needs the CPU\n";
    return 2;
  }

  for (const std::string& name : shapes) {
    const Json& shape = workloads.at("shapes").at(name);
    const auto size = [&](const char* key, std::int64_t given) {
      return given > 0 ? given : shape.at(key).as_integer();
    };
    for (const std::string& cell : cells) {
      for (const std::string& mode : modes) {
        const bench::Workload workload{cell,
                                       mode,
                                       size("steps", chosen.steps),
                                       size("batch", chosen.batch),
                                       size("input", 0),
                                       size("hidden", chosen.hidden)};
        const Json* only = shape.find("only");
        if (mode == "step" ? workload.batch != 1 : only != nullptr && only->as_string() != mode) continue;
        Json row{{"cell", cell}, {"shape", name}, {"mode", mode}};
        const Json figures = bench::measure(workload, settings);
        if (device == "cuda") row["gpu"] = gyre::cuda_module().gpu_name(0);
        for (const std::string& key : figures.keys()) row[key] = figures.at(key);
        std::cout << row.dump() << '\n' << std::flush;
      }
    }
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "gyre-bench: " << error.what() << '\n';
    return 1;
  }
}
