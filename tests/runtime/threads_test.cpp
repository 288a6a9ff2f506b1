#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <set>
#include <thread>

#include "gyre/layers/layers.hpp"
#include "runtime/cpu/parallel.hpp"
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

}  // namespace
}  // namespace gyre::testing
