#include "measure.hpp"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>

#include "cells.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/neural_variable.hpp"
#include "gyre/inference.hpp"
#include "gyre/layers/losses.hpp"
#include "gyre/runtime/function.hpp"
#include "gyre/train/trainer.hpp"
#include "matrix_cells.hpp"
#include "model/int8/int8_rewriter.hpp"
#include "model/int8/quantize.hpp"
#include "runtime/estimate.hpp"

namespace gyre::bench {
namespace {

using Clock = std::chrono::steady_clock;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double rounded(double x) { return std::round(1000 * x) / 1000; }

/// "ms" is the median, as for the peers.
Json time_runs(const std::function<void()>& run, double seconds) {
  for (int i = 0; i < 3; ++i) run();
  std::vector<double> samples;
  for (const Clock::time_point first = Clock::now(); samples.size() < 5 || ms_since(first) < 1000 * seconds;) {
    const Clock::time_point start = Clock::now();
    run();
    samples.push_back(ms_since(start));
  }
  std::ranges::sort(samples);
  return {{"ms", rounded((samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2)},
          {"fastest_ms", rounded(samples[0])}};
}

double resident_megabytes() {
  malloc_trim(0);
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

Tensor make_input(const Workload& w, std::int64_t steps, bool impulse) {
  Tensor x = Tensor::zeros(float32, {steps, w.batch, w.input});
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (float& value : x.mutable_values<float>().first(impulse ? w.batch * w.input : x.size())) value = normal(random);
  return x;
}

void require_agreement(const Tensor& actual, const Tensor& expected, const Settings& settings) {
  const double tolerance = settings.device.tf32 || settings.int8 ? 5e-2 : 1e-3;
  const std::span<const float> a = actual.values<float>();
  const std::span<const float> b = expected.values<float>();
  float largest = 1e-30F;
  for (const float value : b) largest = std::max(largest, std::abs(value));
  const auto is_close = [&](float x, float y) { return std::abs(x - y) <= tolerance * largest; };
  if (actual.shape() != expected.shape() || !std::ranges::equal(a, b, is_close)) {
    throw Error("a result differs from the reference back end's");
  }
}

std::unique_ptr<Layer> cell_of(const Workload& w) {
  return w.heads > 0 ? make_matrix_cell(w.cell, w.hidden, w.heads) : make_cell(w.cell, w.hidden);
}

void print_profile(const Function& function) {
  std::cerr << function.schedule();
  const std::vector<ProfileEntry> entries = function.profile();
  double total = 0;
  for (const ProfileEntry& entry : entries) total += entry.seconds;
  for (const ProfileEntry& entry : entries)
    std::cerr << std::round(1000 * entry.seconds / total) / 10 << "%\t" << entry.op << '\n';
}

Json measure_function(const Workload& w, const Settings& settings) {
  const double memory_at_start = resident_megabytes();
  Graph graph(1);
  std::vector<Expr> inputs{graph.input("x", float32, {"steps", "batch", w.input})};
  if (settings.ragged) inputs.push_back(graph.input("lengths", int32, {"batch"}));
  const std::unique_ptr<Layer> cell = cell_of(w);
  Expr y = (*cell)(NeuralVariable(inputs[0], inputs[0], settings.ragged ? inputs[1] : Expr())).train();
  if (settings.int8) y = Int8Rewriter(graph).rewritten(y);
  const std::vector<Parameter> parameters = cell->parameters();
  for (const Parameter& parameter : parameters) {
    if (settings.impulse && parameter.variable.value().rank() == 1) parameter.variable.reset();
  }

  const Clock::time_point start = Clock::now();
  std::vector<Expr> outputs{y};
  if (w.mode == "train") {
    std::vector<Expr> leaves{inputs[0]};
    for (const Parameter& parameter : parameters) leaves.push_back(parameter.variable.stored());
    const Expr loss = mean(square(y));
    outputs = grad(loss, leaves);
    outputs.push_back(loss);
  }
  // A GPU leaves its results in variables, as the peers leave theirs on the device.
  const bool on_gpu = settings.device.kind == Device::Kind::cuda;
  Updates kept;
  for (std::size_t i = 0; on_gpu && i < outputs.size(); ++i)
    kept.push_back({graph.carried_state("result " + std::to_string(i), float32, outputs[i].shape()), outputs[i]});
  const Function function = compile(inputs, on_gpu ? std::vector<Expr>() : outputs,
                                    {.updates = kept,
                                     .device = settings.device,
                                     .threads = settings.threads,
                                     .profile = settings.profile || settings.estimates});
  const double compile_ms = ms_since(start);

  const auto arguments_for = [&](std::int64_t steps) {
    std::vector<Tensor> arguments{make_input(w, steps, settings.impulse)};
    std::vector<std::int32_t> lengths(w.batch);
    for (std::int64_t row = 0; row < w.batch; ++row)
      lengths[row] = static_cast<std::int32_t>((steps * (row + 1) + w.batch - 1) / w.batch);
    if (settings.ragged) arguments.push_back(Tensor::of(lengths));
    return arguments;
  };
  {
    // A layer-normalised cell is chaotic, so over thousands of steps any two roundings drift apart.
    const std::vector<Tensor> arguments = arguments_for(std::min<std::int64_t>(w.steps, 24));
    const std::vector<Tensor> expected = compile(inputs, outputs, {.device = Device::reference()}).call(arguments);
    // So that what is checked is the CUDA graphs, which are what is timed.
    for (int call = 0; on_gpu && call < 4; ++call) function.call(arguments);
    std::vector<Tensor> actual = function.call(arguments);
    for (const Update& result : kept) actual.push_back(result.variable.value());
    for (std::size_t i = 0; i < actual.size(); ++i) require_agreement(actual[i], expected[i], settings);
  }
  const std::vector<Tensor> arguments = arguments_for(w.steps);
  const auto run = [&] {
    // As after an optimizer's step, so that the weights are packed again.
    for (std::size_t i = 0; !on_gpu && w.mode == "train" && i < parameters.size(); ++i)
      parameters[i].variable.set(parameters[i].variable.value());
    function.call(arguments);
  };
  if (settings.estimates) {
    run();
    const Estimate estimate = estimate_of_last_call(function);
    return {{"work_mcycles", rounded(estimate.work / 1e6)},
            {"path_mcycles", rounded(estimate.path / 1e6)},
            {"barriers", std::round(estimate.barriers)},
            {"megabytes_moved", rounded(estimate.bytes / 1e6)}};
  }
  Json figures = time_runs(run, settings.seconds);
  if (settings.profile) print_profile(function);
  figures["compile_ms"] = rounded(compile_ms);
  figures["megabytes"] = rounded(resident_megabytes() - memory_at_start);
  return figures;
}

/// The time for all the workload's steps, one call each, from a saved model.
Json measure_stream(const Workload& w, const Settings& settings) {
  const Tensor x = make_input(w, w.steps, settings.impulse);
  const std::unique_ptr<Layer> cell = cell_of(w);
  const Trainer trainer(*cell, MeanSquaredError(), make_dataset({x, Tensor::zeros(float32, {w.steps, 1, w.hidden})}));
  const std::filesystem::path file =
      std::filesystem::temp_directory_path() / ("gyre-bench-" + std::to_string(getpid()) + ".safetensors");
  trainer.save(file);
  if (settings.int8)
    write_safetensors(file, quantize_model(read_safetensors(file), [](std::string_view) { return true; }).file);
  const Model model = Model::load(file);
  std::filesystem::remove(file);

  Stream stream = model.stream();
  Tensor y = Tensor::zeros(float32, {w.steps, 1, w.hidden});
  const std::span<const float> in = x.values<float>();
  const std::span<float> out = y.mutable_values<float>();
  const auto run = [&](std::int64_t steps) {
    stream.reset();
    for (std::int64_t t = 0; t < steps; ++t)
      stream.step(in.subspan(t * w.input, w.input), out.subspan(t * w.hidden, w.hidden));
  };
  const std::int64_t checked = std::min<std::int64_t>(w.steps, 24);
  run(checked);
  require_agreement(Tensor::of<float>({checked, 1, w.hidden}, {out.begin(), out.begin() + checked * w.hidden}),
                    model.predict(make_input(w, checked, settings.impulse)), settings);
  return time_runs([&] { run(w.steps); }, settings.seconds);
}

}  // namespace

Json measure(const Workload& workload, const Settings& settings) {
  return workload.mode == "step" ? measure_stream(workload, settings) : measure_function(workload, settings);
}

}  // namespace gyre::bench
