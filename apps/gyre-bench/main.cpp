#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "cells.hpp"
#include "measure.hpp"
#include "runtime/cuda_module.hpp"
#include "workloads_text.hpp"

namespace {

using gyre::Json;
using Names = std::vector<std::string>;
namespace bench = gyre::bench;

/// The cells of one kind of state, and the shapes that they are timed on.
struct Suite {
  Json workloads;
  Names cells;
};

Names joined(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Those of `chosen` that are `known`, or else the usual ones if none are chosen.
Names among(Names chosen, const Names& known, const Names& usual) {
  if (chosen.empty()) return usual;
  std::erase_if(chosen, [&](const std::string& name) { return std::ranges::count(known, name) == 0; });
  return chosen;
}

/// The shape's sizes, with those of `chosen` in their place.
bench::Workload workload_of(const Json& shape, bench::Workload chosen) {
  const auto size = [&](const char* key, std::int64_t given) { return given > 0 ? given : shape.at(key).as_integer(); };
  chosen.steps = size("steps", chosen.steps);
  chosen.batch = size("batch", chosen.batch);
  const bool has_heads = shape.find("heads") != nullptr;
  if (!has_heads && chosen.heads > 0) throw gyre::Error("--heads is for the cells with matrix states");
  chosen.hidden = size(has_heads ? "width" : "hidden", chosen.hidden);
  chosen.input = has_heads ? chosen.hidden : size("input", 0);
  if (has_heads) chosen.heads = size("heads", chosen.heads);
  return chosen;
}

int run(int argc, char** argv) {
  const Suite vector{Json::parse(bench::workloads_text), bench::cell_names()};
  const Json matrix_workloads = Json::parse(bench::matrix_workloads_text);
  const Suite matrix{matrix_workloads, matrix_workloads.at("cells").keys()};
  const auto shapes_of = [](const Suite& suite) { return suite.workloads.at("shapes").keys(); };
  Names cells;
  Names shapes;
  std::vector<std::string> modes{"train", "infer"};
  std::string device;
  bench::Settings settings;
  bench::Workload chosen;

  CLI::App app("Times recurrent layers, and prints a line of JSON for each measurement.");
  app.add_option("--cells", cells, "Each runs on the shapes for its kind of state")
      ->check(CLI::IsMember(joined(vector.cells, matrix.cells)));
  app.add_option("--shapes", shapes)->check(CLI::IsMember(joined(shapes_of(vector), shapes_of(matrix))));
  app.add_option("--modes", modes, "'step' calls Stream::step once for each step of a shape with one row")
      ->check(CLI::IsMember({"train", "infer", "step"}));
  app.add_option("--seconds", settings.seconds, "For each measurement")->check(CLI::Range(0.0, 3600.0));
  app.add_option("--threads", settings.threads)->check(CLI::Range(1, 1024));
  app.add_option("--device", device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_flag("--tf32", settings.device.tf32, "Let a GPU round the factors of large products to 10 bits");
  app.add_flag("--blas", settings.device.blas, "Have BLAS do the large products on the CPU");
  app.add_flag("--int8", settings.int8, "Multiply as a quantised model does, or train as train.quantize does");
  app.add_option("--steps", chosen.steps, "In place of the shape's")->check(CLI::Range(1, 1 << 24));
  app.add_option("--batch", chosen.batch, "In place of the shape's")->check(CLI::Range(1, 1 << 16));
  app.add_option("--hidden", chosen.hidden, "In place of the shape's")->check(CLI::Range(1, 1 << 14));
  app.add_option("--heads", chosen.heads, "In place of the shape's")->check(CLI::Range(1, 1 << 10));
  app.add_flag("--ragged", settings.ragged, "Spread the rows' lengths evenly from 1 to the number of steps");
  app.add_flag("--impulse", settings.impulse, "One step of noise, then silence, with the biases at zero");
  app.add_flag("--profile", settings.profile, "Print the schedule and where the time goes");
  app.add_flag("--estimate", settings.estimates, "Print what a call would cost if each of --threads had a core")
      ->excludes("--profile", "--blas", "--device", "--seconds");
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

  if (settings.estimates && std::ranges::count(modes, "step") > 0) {
    std::cerr << "gyre-bench: --estimate is for the modes 'train' and 'infer'\n";
    return 2;
  }

  const bool has_choice = !cells.empty() || !shapes.empty();
  bool has_pair = false;
  for (const Suite* suite : has_choice ? std::vector{&vector, &matrix} : std::vector{&vector}) {
    for (const std::string& name : among(shapes, shapes_of(*suite), shapes_of(*suite))) {
      const Json& shape = suite->workloads.at("shapes").at(name);
      for (const std::string& cell : among(cells, suite->cells, suite->workloads.at("cells").keys())) {
        has_pair = true;
        bench::Workload workload = workload_of(shape, chosen);
        workload.cell = cell;
        for (const std::string& mode : modes) {
          workload.mode = mode;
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
  }
  if (!has_pair) std::cerr << "gyre-bench: those shapes are for cells with another kind of state; leave --shapes out\n";
  return has_pair ? 0 : 2;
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
