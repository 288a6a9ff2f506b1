// Each form that a loop can take on a GPU, against the reference back end.
#include <algorithm>
#include <limits>

#include "cuda/gpu.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/layers/layers.hpp"
#include "gyre/layers/registry.hpp"
#include "support/training_graph.hpp"

namespace gyre::testing {
namespace {

/// Expects the right values for each of the sizes, and `form` in the profile of both directions.
void expect_form(const TrainingGraph::Model& layer, bool ragged, const std::vector<Sizes>& sizes,
                 const std::string& form) {
  TrainingGraph model(layer, 3, ragged);
  const Function function = compile(model.inputs, model.outputs, {.device = Device::cuda(), .profile = true});
  // Weights take all the registers that the layout thinks free, so ptxas may spill a few. More would mean that the
  // estimate is far off, or that an array of registers has moved to memory.
  const Setting spills("GYRE_SIMULATED_STACK_BYTES", "192");
  for (const Sizes& size : sizes) model.expect_agreement(function, size[0], size[1]);
  for (const bool backward : {false, true}) {
    std::string seen;
    for (const ProfileEntry& entry : function.profile()) {
      if ((entry.op.find("gradient") != std::string::npos) == backward) seen += entry.op + '\n';
    }
    EXPECT_NE(seen.find(form), std::string::npos) << form << " is not in:\n" << seen << function.schedule();
  }
}

template <class Cell>
void expect_form(const Options& options, bool ragged, const std::vector<Sizes>& sizes, const std::string& form) {
  Cell cell(options);
  expect_form([&](const NeuralVariable& x) { return cell(x); }, ragged, sizes, form);
}

void expect_form(const std::string& type, const Options& options, const Sizes& size, const std::string& form) {
  SCOPED_TRACE(type);
  const std::unique_ptr<Layer> cell = Registry().make<Layer>(type, options);
  expect_form([&](const NeuralVariable& x) { return (*cell)(x); }, true, {size}, form);
}

TEST(GpuLoops, SmallCellsRunInOneBlockAtEverySize) {
  expect_form<LSTM>({{"size", 17}, {"bidirectional", true}}, true, {{3, 2}, {0, 4}, {5, 0}, {1, 1}, {12, 5}},
                    "1 row to a block");
  expect_form<GRU>({{"size", 5}, {"reset", "before"}}, true, {{4, 300}}, "3 rows to a block");
  expect_form<LSTM>({{"size", 40}, {"layer_norm", true}, {"peepholes", true}}, false, {{3, 140}}, "2 rows to a block");
  expect_form<LSTM>({{"size", 128}}, false, {{3, 2}}, "1 row to a block");
}

TEST(GpuLoops, LargeCellsShareTheirWeightsInACluster) {
  expect_form<LSTM>({{"size", 200}, {"layer_norm", true}}, true, {{3, 20}}, "to a cluster of");
  expect_form<GRU>({{"size", 203}, {"reset", "before"}}, true, {{3, 3}}, "to a cluster of");
  expect_form<LSTM>({{"size", 512}}, false, {{2, 9}}, "to a cluster of 16");
}

// The benchmark's largest layouts, which have the fewest registers to spare.
TEST(GpuLoops, TenRowsToAClusterFitTheRegisters) {
  expect_form<LSTM>({{"size", 512}}, false, {{1, 64}}, "10 rows to a cluster of 16");
}

// `check_layer` tries every cell, but so small that a part of one warp computes a row.
TEST(GpuLoops, SeveralWarpsShareAMatrixState) {
  expect_form("gated_delta", {{"size", 24}, {"heads", 2}, {"value_size", 20}}, {3, 3}, "persistent");
}

TEST(GpuLoops, EachHeadHasItsOwnWeights) {
  expect_form("slstm", {{"size", 72}, {"heads", 2}}, {3, 3}, "persistent");
  const Setting setting("GYRE_CUDA_DEBUG", "no_persistent,short_chunks");
  expect_form("slstm", {{"size", 72}, {"heads", 2}}, {4, 3}, "inside: product");
}

TEST(GpuLoops, AGraphRepeatsTheValuesOfItsPersistentKernels) {
  for (const int size : {16, 200}) {
    GRU cell({{"size", size}});
    TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 3, true);
    const Function function = compile(model.inputs, model.outputs, on_gpu);
    for (int call = 0; call < 4; ++call) function.call(model.arguments(2, 3));
    const std::optional<Count> launches = Count::is_available() ? std::optional(Count("launches")) : std::nullopt;
    model.expect_agreement(function, 2, 3);
    EXPECT_TRUE(!launches || (*launches)() < 4);
  }
}

TEST(GpuLoops, WeightsThatFitNowhereGoThroughCublas) {
  expect_form<GRU>({{"size", 900}}, true, {{3, 2}}, "inside: product");
}

TEST(GpuLoops, EverySwitchLeavesTheValuesAlone) {
  for (const auto& [switches, form] : {std::pair{"short_chunks,exact_memory", "persistent"},
                                       {"no_persistent,short_chunks,no_graphs", "inside: product"}}) {
    const Setting setting("GYRE_CUDA_DEBUG", switches);
    for (const bool ragged : {false, true})
      expect_form<LSTM>({{"size", 6}, {"bidirectional", true}, {"recurrent_dropout", 0.2}}, ragged, {{8, 5}}, form);
  }
  const Setting setting("GYRE_CUDA_DEBUG", "no_clusters");
  expect_form<LSTM>({{"size", 200}}, false, {{2, 2}}, "inside: product");
  const Setting misspelt("GYRE_CUDA_DEBUG", "no_graph");
  expect_error([] { compile({}, {}, on_gpu); }, {"GYRE_CUDA_DEBUG", "no_graphs"});
}

TEST(GpuLoops, AttentionInsideAStepStaysInThePersistentKernel) {
  Dense query(36);
  const auto attend = [&](const NeuralVariable& x) {
    const NeuralVariable keys = clear_padding(concat(std::vector<NeuralVariable>(12, x), -1)).with_lengths({});
    const auto step = [&](const NeuralVariable& h, const NeuralVariable& element) {
      const NeuralVariable scores = softmax(sum(tanh(keys + query(h)), {-1}, true), 0);
      return tanh(sum(scores * keys, {0}) + sum(element, {-1}, true));
    };
    return scan(step, sum(keys, {0}), x).outputs;
  };
  expect_form(attend, true, {{5, 3}}, "persistent");
}

TEST(GpuLoops, NaNInPaddingHasNoEffect) {
  for (const char* switches : {"", "no_persistent"}) {
    const Setting setting("GYRE_CUDA_DEBUG", switches);
    LSTM cell(6);
    const TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 3, true);
    const Function function = compile(model.inputs, model.outputs, on_gpu);
    std::vector<Tensor> arguments = model.arguments(5, 3);
    const std::vector<Tensor> expected = function.call(arguments);
    const std::span<float> x = arguments[0].mutable_values<float>();
    for (std::int64_t i = 0; i < std::ssize(x); ++i) {
      if (i / 9 >= arguments[1].values<std::int32_t>()[i / 3 % 3]) x[i] = std::numeric_limits<float>::quiet_NaN();
    }
    const std::vector<Tensor> actual = function.call(arguments);
    for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 0)) << i;
  }
}

}  // namespace
}  // namespace gyre::testing
