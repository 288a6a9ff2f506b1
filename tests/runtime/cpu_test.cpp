#include <algorithm>
#include <limits>

#include "gyre/core/loops.hpp"
#include "gyre/layers/layers.hpp"
#include "runtime/quota.hpp"
#include "support/scratch.hpp"
#include "support/training_graph.hpp"

namespace gyre::testing {
namespace {

TEST(Cpu, SixteenThreadsGiveTheReferencesValuesAndTheSameBitsEachTime) {
  for (const bool ragged : {false, true}) {
    Conv1d convolution(Options{{"size", 40}, {"kernel", 3}});
    GRU cell(Options{{"size", 48}, {"layers", 2}, {"bidirectional", true}, {"dropout", 0.2}});
    Dense head(130);
    TrainingGraph model([&](const NeuralVariable& x) { return softmax(head(cell(convolution(x)))); }, 70, ragged);
    const Function function = compile(model.inputs, model.outputs, {.threads = 16});
    model.expect_agreement(function, 40, 37);
    const auto bits = [&] {
      model.graph.random_state().reset();
      std::vector<std::byte> all;
      for (const Tensor& result : function.call(model.arguments(40, 37)))
        all.insert(all.end(), result.bytes().begin(), result.bytes().end());
      return all;
    };
    EXPECT_TRUE(bits() == bits());
  }
}

TEST(Cpu, FewRowsWithLargeWeightsShareTheColumns) {
  LSTM cell(300);
  TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 9, true);
  for (const int threads : {2, 16}) {
    const Function function = compile(model.inputs, model.outputs, {.threads = threads});
    model.expect_agreement(function, 4, 1);
    model.expect_agreement(function, 4, 3);
  }
}

TEST(Cpu, OneFunctionServesEverySize) {
  for (const bool ragged : {false, true}) {
    LSTM cell(Options{{"size", 17}, {"bidirectional", true}});
    TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 2, ragged);
    const Function function = compile(model.inputs, model.outputs, {.threads = 2});
    for (const Sizes& s : std::vector<Sizes>{{3, 2}, {0, 4}, {5, 0}, {1, 1}, {700, 5}, {2, 1500}, {3, 2}})
      model.expect_agreement(function, s[0], s[1]);
  }
}

TEST(Cpu, WeightsArePackedAgainWhenTheyChange) {
  Graph graph;
  const Variable w = graph.variable("w", Tensor::full(float32, {2, 20}, 1));
  const Expr x = graph.input("x", float32, {2});
  const Function apply = compile({x}, {sum(matmul(x, w))});
  const Function double_them = compile({}, {}, {.updates = {{w, 2 * w}}});
  const Tensor ones = Tensor::of<float>({1, 1});
  EXPECT_EQ(apply(ones)[0].item<float>(), 40);
  double_them();
  EXPECT_EQ(apply(ones)[0].item<float>(), 80);
  w.set(Tensor::full(float32, {2, 20}, 3));
  EXPECT_EQ(apply(ones)[0].item<float>(), 120);
}

TEST(Cpu, ALaterCallLeavesEarlierResultsAndInputsAlone) {
  for (const std::int64_t size : {3, 30000}) {
    Graph graph;
    const Variable total = graph.variable("total", Tensor::zeros(float32, {size}));
    const Expr x = graph.input("x", float32, {size});
    const Expr sum = total + x;
    const Function add = compile({x}, {sum, total, x}, {.updates = {{total, sum}}});
    std::vector<std::vector<Tensor>> calls;
    for (int i = 0; i < 4; ++i) calls.push_back(add(Tensor::full(float32, {size}, 1)));
    for (int i = 0; i < 4; ++i) {
      EXPECT_TRUE(close(calls[i][0], Tensor::full(float32, {size}, i + 1)));
      EXPECT_TRUE(close(calls[i][1], Tensor::full(float32, {size}, i)));
      EXPECT_TRUE(close(calls[i][2], Tensor::full(float32, {size}, 1)));
    }
  }
}

TEST(Cpu, ACallThatFailsUpdatesNothing) {
  Graph graph;
  const Variable calls = graph.variable("calls", 0.0F);
  const Variable table = graph.variable("table", Tensor::zeros(float32, {3}));
  const Expr rows = graph.input("rows", int32, {"count"});
  const Function count =
      compile({rows}, {}, {.updates = {{calls, calls + 1}, {table, scatter_add(table, rows, graph.constant(1.0F))}}});
  expect_error([&] { count(Tensor::of<std::int32_t>({0, 3})); }, {"scatter_add", "3", "out of range"});
  count(Tensor::of<std::int32_t>({2}));
  EXPECT_EQ(calls.value().item<float>(), 1);
  EXPECT_TRUE(close(table.value(), Tensor::of<float>({0, 0, 1})));
}

TEST(Cpu, AnErrorInThreadedWorkReachesTheCaller) {
  Graph graph;
  const Expr rows = graph.input("rows", int32, {"count"});
  const Function look_up =
      compile({rows}, {gather(graph.constant(Tensor::zeros(float32, {4, 500})), rows)}, {.threads = 4});
  expect_error([&] { look_up(Tensor::full(int32, {500}, 4)); }, {"gather", "out of range"});
}

TEST(Cpu, DenormalsAreFlushedInACallAndNotAfterIt) {
  Graph graph;
  const Expr x = graph.input("x", float32, {2});
  constexpr float smallest = std::numeric_limits<float>::min();
  EXPECT_EQ(compile({x}, {x * 0.5})(Tensor::of<float>({smallest, smallest}))[0].values<float>()[0], 0);
  const volatile float half = 0.5F;
  EXPECT_GT(smallest * half, 0);
}

TEST(Cpu, TheProfileNamesLayersAndThePartsOfLoops) {
  LSTM cell(8);
  cell.set_name("rnn");
  const TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 2, false);
  const Function function = compile(model.inputs, model.outputs, {.threads = 1, .profile = true});
  function.call(model.arguments(11, 2));
  const std::vector<ProfileEntry> entries = function.profile();
  const auto step =
      std::ranges::find_if(entries, [](const ProfileEntry& e) { return e.op.ends_with("inside: product [8, 32]"); });
  ASSERT_NE(step, entries.end());
  EXPECT_EQ(step->layer, "rnn");
  EXPECT_EQ(step->calls, 11);
  expect_error([&] { compile(model.inputs, model.outputs).profile(); }, {"profile"});
}

TEST(Threads, TheLowestQuotaOfAnyEnclosingGroupCounts) {
  const Scratch root;
  std::filesystem::create_directories(root.path("jobs/mine"));
  std::filesystem::create_directories(root.path("cpu,cpuacct"));
  const auto quota = [&](const char* membership) {
    return container_quota(root.write("membership", membership), root.folder());
  };
  root.write("cpu.max", "max 100000\n");
  EXPECT_EQ(quota("0::/jobs/mine\n"), std::nullopt);
  root.write("jobs/mine/cpu.max", "800000 100000\n");
  root.write("jobs/cpu.max", "350000 100000\n");
  EXPECT_EQ(quota("0::/jobs/mine\n"), 3);
  root.write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota("4:cpu,cpuacct:/docker/abc\n"), std::nullopt);
  root.write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(quota("4:cpu,cpuacct:/docker/abc\n"), 1);
}

TEST(Threads, TheQuotaIsFoundInCentOs7sLayout) {
  const Scratch root;
  std::filesystem::create_directories(root.path("cpu,cpuacct/slurm/job_7"));
  root.write("cpu,cpuacct/slurm/job_7/cpu.cfs_period_us", "100000\n");
  root.write("cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us", "600000\n");
  const auto quota = [&](const char* membership) {
    return container_quota(root.write("membership", membership), root.folder());
  };
  EXPECT_EQ(quota("5:cpuset:/\n4:cpuacct,cpu:/slurm/job_7\n"), 6);
  EXPECT_EQ(quota("4:cpuacct,cpu:/docker/abc/slurm/job_7\n"), 6) << "a container that sees its own group at the top";
  EXPECT_EQ(quota("5:cpuset:/slurm/job_7\n4:cpuacct,cpu:/\n"), std::nullopt);
}

}  // namespace
}  // namespace gyre::testing
