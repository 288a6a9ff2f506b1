#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <set>
#include <thread>

#include "gyre/layers/layers.hpp"
#include "runtime/cpu/parallel.hpp"
#include "runtime/estimate.hpp"
#include "support/grids.hpp"
#include "support/training_graph.hpp"

namespace gyre::testing {
namespace {

std::set<std::string> thread_ids() {
  std::set<std::string> ids;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) ids.insert(entry.path().filename());
  return ids;
}

/// Sums a million ones, on all the threads that it is given.
class SharedSum {
 public:
  explicit SharedSum(int threads) {
    Graph graph;
    const Expr x = graph.input("x", float32, {"rows", 1000});
    function_ = compile({x}, {sum(x * x)}, {.threads = threads});
  }
  bool is_right() const { return function_(Tensor::full(float32, {1000, 1000}, 1))[0].item<float>() == 1e6F; }

 private:
  Function function_;
};

TEST(Pool, EveryPartOfNestedRegionsRunsOnce) {
  // The last asks for more threads than each part has.
  for (const int inner : {1, 3, 4, 7}) {
    std::vector<int> runs(5 * static_cast<std::size_t>(inner));
    for (int round = 0; round < 200; ++round)
      cpu::in_parallel(5, [&](int outer) { cpu::in_parallel(inner, [&](int i) { ++runs[outer * inner + i]; }); }, 4);
    EXPECT_EQ(runs, std::vector<int>(runs.size(), 200));
  }
}

TEST(Pool, RegionsOfChangingSizeKeepTheSameThreads) {
  const auto region = [](int parts) { cpu::in_parallel(parts, [](int /*part*/) {}); };
  region(8);
  const std::set<std::string> first = thread_ids();
  EXPECT_GE(first.size(), 8U);
  for (int i = 0; i < 100; ++i) region(i % 2 == 0 ? 3 : 8);
  EXPECT_TRUE(std::ranges::includes(first, thread_ids()));
}

TEST(Pool, TheHostsThreadsKeepTheirFloatingPointMode) {
  const auto keeps_denormals = [] {
    const volatile float tiny = 1e-39F;
    return tiny * 2 != 0;
  };
  // A new thread, so that its workers are born during the call.
  std::thread([&] {
    EXPECT_TRUE(SharedSum(4).is_right());
    EXPECT_TRUE(keeps_denormals());
    std::thread([&] { EXPECT_TRUE(keeps_denormals()); }).join();
  }).join();
}

TEST(Pool, ManyOfTheHostsThreadsCallOneFunction) {
  const SharedSum sum(3);
  std::atomic<int> right = 0;
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      for (int call = 0; call < 5; ++call) right += sum.is_right() ? 1 : 0;
    });
  }
  callers.clear();
  EXPECT_EQ(right, 20);
}

TEST(Pool, AForkedChildHasThreadsOfItsOwn) {
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
  GTEST_SKIP() << "ThreadSanitizer allows no new threads after a fork";
#endif
#endif
  const SharedSum sum(4);
  ASSERT_TRUE(sum.is_right());
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(sum.is_right() && thread_ids().size() >= 4 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(sum.is_right());
}

TEST(Grid, OneToSixtyFourThreadsAgree) {
  for (const bool ragged : {false, true}) {
    LSTM cell(Options{{"size", 272}, {"bidirectional", true}});
    Dense head(600);
    TrainingGraph model([&](const NeuralVariable& x) { return head(cell(x)); }, 130, ragged);
    const std::vector<Tensor> arguments = model.arguments(6, 13);
    const std::vector<Tensor> expected =
        compile(model.inputs, model.outputs, {.device = Device::reference()}).call(arguments);
    for (const int threads : {1, 2, 3, 5, 8, 17, 32, 64}) {
      const std::vector<Tensor> actual = compile(model.inputs, model.outputs, {.threads = threads}).call(arguments);
      for (std::size_t i = 0; i < actual.size(); ++i)
        EXPECT_TRUE(close(actual[i], expected[i], 1e-3)) << "output " << i << " on " << threads << " threads";
    }
  }
}

TEST(Grid, TeamsTakeRaggedRowsThroughManyChunks) {
  GRU cell(Options{{"size", 40}, {"layers", 2}, {"dropout", 0.2}});
  Dense head(50);
  TrainingGraph model([&](const NeuralVariable& x) { return softmax(head(cell(x))); }, 7, true);
  for_each_grid([&](const Configuration& way) {
    SCOPED_TRACE(way.name);
    const Function function = compile(model.inputs, model.outputs, way.options);
    for (const Sizes& s : std::vector<Sizes>{{260, 11}, {3, 1}, {0, 2}, {9, 4}})
      model.expect_agreement(function, s[0], s[1]);
  });
}

Estimate estimate_for(const TrainingGraph& model, int threads, std::int64_t steps, std::int64_t batch) {
  const Function function = compile(model.inputs, model.outputs, {.threads = threads, .profile = true});
  function.call(model.arguments(steps, batch));
  return estimate_of_last_call(function);
}

TEST(Grid, MoreThreadsThanRowsStillShortenTheCriticalPath) {
  LSTM cell(512);
  const TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 64, false);
  const Estimate eight = estimate_for(model, 8, 20, 8);
  const Estimate thirty_two = estimate_for(model, 32, 20, 8);
  EXPECT_LT(thirty_two.path, 0.7 * eight.path);
  EXPECT_EQ(thirty_two.work, eight.work);
}

TEST(Grid, TheDirectionsOfOneRowRunAtOnce) {
  GRU cell(Options{{"size", 32}, {"bidirectional", true}});
  TrainingGraph model([&](const NeuralVariable& x) { return cell(x); }, 4, false);
  EXPECT_LT(estimate_for(model, 2, 500, 1).path, 0.7 * estimate_for(model, 1, 500, 1).path);
  model.expect_agreement(compile(model.inputs, model.outputs, {.threads = 2}), 500, 1);
}

}  // namespace
}  // namespace gyre::testing
