#include <algorithm>
#include <thread>

#include "cuda/gpu.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/layers/layers.hpp"
#include "runtime/next_inputs.hpp"
#include "support/scratch.hpp"
#include "support/training_graph.hpp"

namespace gyre::testing {
namespace {

TEST(Gpu, LargeTensorsGiveTheReferencesValues) {
  Graph graph(5);
  std::mt19937 random(1);
  const Expr x = graph.input("x", float32, {"a", 37, "b"});
  const Expr wide = graph.input("wide", float32, {2, 20000});
  const Expr rows = graph.input("rows", int32, {"count"});
  const Expr table = reshape(slice(wide, 1, 0, 1400), {40, 70});
  const Expr flat = reshape(wide, {-1});
  const std::vector<Expr> outputs{sum(x),
                                  sum(x, {0, 2}),
                                  max(x, {0, 1}),
                                  sum(cast(100 * x, int64), {1}),
                                  argmax(floor(4 * x), 2),
                                  argmax(wide, 1),
                                  log_softmax(wide),
                                  softmax(x),
                                  sum(softmax(slice(wide, 1, 0, 3000)) * slice(wide, 1, 1, 3001), {0}),
                                  concat({2 * flat, slice(flat, 0, 5, 99)}, 0),
                                  scatter_add(table, rows, gather(table, 39 - rows)),
                                  scatter_add(table, rows, gather(table, 69 - rows, 1), 1),
                                  graph.uniform(float32, x.shape())};
  const std::vector<Tensor> arguments{random_tensor(random, float32, {29, 37, 70}),
                                      random_tensor(random, float32, {2, 20000}),
                                      random_tensor(random, int32, {300}, 0, 40)};
  const std::vector<Tensor> actual = compile({x, wide, rows}, outputs, on_gpu).call(arguments);
  graph.random_state().reset();
  const std::vector<Tensor> expected =
      compile({x, wide, rows}, outputs, {.device = Device::reference()}).call(arguments);
  for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-4)) << "output " << i;
}

TEST(Gpu, ACallThatFailsInAKernelUpdatesNothing) {
  Graph graph;
  const Variable calls = graph.variable("calls", 0.0F);
  const Expr x = graph.input("x", float32, {"count"});
  const Expr computed = cast(x, int32);
  const Expr sequence = graph.zeros(float32, {2, x.shape(0), 2});
  const auto step = [](const Expr& h, const Expr& element) { return tanh(h + element); };
  for (const auto& [result, words] :
       {std::pair{gather(graph.zeros(float32, {3}), computed), "gather: an index is 3"},
        {7 / (computed - 3), "divided by zero"},
        {scan(step, sequence[0], sequence, {.lengths = computed}).outputs, "row 1 has the length 3"}}) {
    calls.reset();
    const Function function = compile({x}, {result}, {.updates = {{calls, calls + 1}}, .device = Device::cuda()});
    function(Tensor::of<float>({0, 2, 1}));
    expect_error([&] { function(Tensor::of<float>({0, 3, 1})); }, {words});
    function(Tensor::of<float>({0, 2, 1}));
    EXPECT_EQ(calls.value().item<float>(), 2) << words;
  }
}

TEST(Gpu, VariablesChangeAtOnceAndMoveBetweenDevices) {
  Graph graph;
  const Variable a = graph.variable("a", Tensor::of<float>({1, 2, 3}));
  const Variable b = graph.variable("b", Tensor::of<float>({4, 5, 6}));
  const Function exchange = compile({}, {a}, {.updates = {{a, b}, {b, a}}, .device = Device::cuda()});
  const Function raise_on_cpu =
      compile({}, {}, {.updates = {{a, scatter_add(a, graph.constant(0), graph.constant(10.0F))}}});
  EXPECT_TRUE(close(exchange()[0], Tensor::of<float>({1, 2, 3})));
  raise_on_cpu();
  EXPECT_TRUE(close(exchange()[0], Tensor::of<float>({14, 5, 6})));
  a.set(Tensor::of<float>({7, 8, 9}));
  EXPECT_TRUE(close(exchange()[0], Tensor::of<float>({7, 8, 9})));
  EXPECT_TRUE(close(a.value(), Tensor::of<float>({14, 5, 6})));
}

TEST(Gpu, AnInputThatWasChangedIsCopiedAgain) {
  Graph graph;
  const Expr x = graph.input("x", float32, {2});
  const Function twice = compile({x}, {2 * x}, on_gpu);
  Tensor input = Tensor::of<float>({1, 2});
  const Tensor first = twice(input)[0];
  input.mutable_values<float>()[1] = 5;
  EXPECT_TRUE(close(twice(input)[0], Tensor::of<float>({2, 10})));
  EXPECT_TRUE(close(first, Tensor::of<float>({2, 4})));
}

TEST(Gpu, ManyThreadsMayCallOneFunction) {
  Graph graph;
  const Variable w = graph.variable("w", Tensor::full(float32, {50}, 2));
  const Expr x = graph.input("x", float32, {});
  const Function function = compile({x}, {sum(x * w)}, on_gpu);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = 0; i < 20; ++i) EXPECT_EQ(function(i + thread)[0].item<float>(), 100 * (i + thread));
    });
  }
}

TEST(Gpu, ASteadyStepIsGraphsThatMoveOnlyTheBatchAndTheLoss) {
  NEEDS_SIMULATOR();
  const Setting setting("GYRE_CUDA_DEBUG", "no_persistent");
  LSTM cell(Options{{"size", 6}, {"input_dropout", 0.5}});
  TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 3, false);
  Updates updates;
  const std::vector<Variable> variables = model.graph.variables();
  for (std::size_t i = 0; i < variables.size(); ++i)
    updates.push_back({variables[i], variables[i] - 0.01 * model.outputs[i + 1]});
  const Function step =
      compile(model.inputs, {sum(model.outputs.back())}, {.updates = updates, .device = Device::cuda()});
  std::vector<Tensor> batch = model.arguments(50, 2);
  const auto take_steps = [&](int count) {
    for (int i = 0; i < count; ++i)
      call_and_prepare(step, std::vector(batch), [&] { return batch = model.arguments(50, 2); });
  };
  take_steps(8);

  const Count launches("launches"), graphs("graph launches"), captures("captures"), allocations("allocations");
  const Count sent("bytes to device"), hidden("bytes to device while busy"), fetched("bytes to host");
  take_steps(1);
  EXPECT_GT(graphs(), 2);
  EXPECT_LT(launches(), 4);
  EXPECT_EQ(captures() + allocations(), 0);
  EXPECT_GE(hidden(), std::ssize(batch[0].bytes()));
  EXPECT_LT(sent(), std::ssize(batch[0].bytes()) + 100);
  EXPECT_EQ(fetched(), 4);
}

TEST(Gpu, KernelsComeFromTheCacheUnlessItIsDamaged) {
  NEEDS_SIMULATOR();
  // The second GPU has loaded nothing yet, as in a later process.
  const auto compilations = [](int gpu, double factor) {
    Graph graph;
    const Expr x = graph.input("x", float32, {3});
    const Function function = compile({x}, {x * factor}, {.device = Device::cuda(gpu)});
    const Count count("compilations");
    EXPECT_TRUE(close(function(Tensor::full(float32, {3}, 1))[0], Tensor::full(float32, {3}, factor)));
    return count();
  };
  const Scratch home;
  const Setting setting("XDG_CACHE_HOME", home.folder());
  EXPECT_EQ(compilations(0, 1.25), 1);
  EXPECT_EQ(compilations(1, 1.25), 0);
  EXPECT_EQ(compilations(0, 1.75), 1);
  for (const auto& file : std::filesystem::directory_iterator(home.path("gyre/kernels")))
    std::filesystem::resize_file(file, file.file_size() - 20);
  EXPECT_EQ(compilations(1, 1.75), 1);
}

TEST(Gpu, Tf32IsUsedOnlyWhenAskedFor) {
  Graph graph;
  std::mt19937 random(1);
  const Expr x = graph.input("x", float32, {128, 128});
  const Tensor input = random_tensor(random, float32, {128, 128});
  const auto squared = [&](const Device& device) { return compile({x}, {matmul(x, x)}, {.device = device})(input)[0]; };
  const Tensor expected = squared(Device::reference());
  EXPECT_TRUE(close(squared(Device::cuda()), expected, 2e-5));
  const Tensor rounded = squared({.kind = Device::Kind::cuda, .tf32 = true});
  EXPECT_TRUE(close(rounded, expected, 2e-2));
  // The real cuBLAS is only allowed to round, while the simulated one always does.
  EXPECT_TRUE(!Count::is_available() || !close(rounded, expected, 2e-5));
  expect_error([&] { squared({.tf32 = true}); }, {"only a GPU"});
  expect_error([&] { squared(Device::cuda(99)); }, {"no GPU 99"});
}

TEST(Gpu, RunningOutOfMemoryNamesWhatToLower) {
  Graph graph;
  const Expr x = graph.input("x", float64, {"count"});
  const Function function = compile({x}, {sum(sin(broadcast_to(x, {x.shape(0), x.shape(0), x.shape(0)})))}, on_gpu);
  expect_error([&] { function(Tensor::zeros(float64, {10000})); }, {"out of memory", "data.batch_size"});
  EXPECT_EQ(function(Tensor::zeros(float64, {3}))[0].item<double>(), 0);
}

}  // namespace
}  // namespace gyre::testing
