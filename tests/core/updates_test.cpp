#include <set>

#include "core/checks.hpp"

namespace gyre::testing {
namespace {

class UpdateCollections : public ::testing::Test {
 protected:
  Graph graph;
  Variable counter = graph.variable("counter", 0.0);
  Expr zero = graph.constant(0.0);

  /// Gives the counter as each step saw it.
  Expr count(ScanOptions options = {}) {
    options.steps = 5;
    const auto body = [&](Expr) {
      const Expr seen = counter;
      counter.assign(counter + 1);
      return seen;
    };
    return scan(body, zero, options).outputs;
  }

  /// The counter after each of some calls.
  void expect_counts(const Updates& updates, const std::vector<double>& expected) {
    for (Configuration configuration : configurations()) {
      counter.reset();
      configuration.options.updates = updates;
      const Function function = compile({}, {zero}, configuration.options);
      for (const double value : expected) {
        function();
        EXPECT_EQ(counter.value().item<double>(), value) << configuration.name;
      }
    }
    counter.reset();
  }
};

TEST_F(UpdateCollections, EachStepSeesTheLastWrite) {
  expect_values({}, {count()}, {}, {numbers({0, 1, 2, 3, 4})});
  EXPECT_EQ(counter.value().item<double>(), 0);
  expect_counts(graph.get_updates(), {5, 10});
  expect_counts({}, {0, 0});
}

TEST_F(UpdateCollections, TwoLoopsChain) {
  count();
  expect_values({}, {count()}, {}, {numbers({5, 6, 7, 8, 9})});
  expect_counts(graph.get_updates(), {10, 20});
}

TEST_F(UpdateCollections, WritesPassThroughAnOuterLoop) {
  scan([&](Expr) { return count()[0]; }, zero, {.steps = 3});
  expect_counts(graph.get_updates(), {15});
}

TEST_F(UpdateCollections, WritesSurviveCheckpointsAndTruncation) {
  count({.truncate_gradient = 2, .checkpoint = true});
  expect_counts(graph.get_updates(), {5});
}

TEST_F(UpdateCollections, KeysAreApart) {
  count({.updates_key = "decoding"});
  EXPECT_TRUE(graph.get_updates().empty());
  expect_counts(graph.get_updates("decoding"), {5});
  expect_values({}, {counter.read(), counter.read("decoding")}, {}, {0.0, 5.0});

  scan([&](Expr) { return count()[0]; }, zero, {.steps = 2, .updates_key = "decoding"});
  scan([&](Expr) { return count({.updates_key = "decoding"})[0]; }, zero, {.steps = 1});
  EXPECT_TRUE(graph.get_updates().empty());
  expect_counts(graph.get_updates("decoding"), {20});
}

TEST_F(UpdateCollections, ReturnedWritesAreInNoCollection) {
  Updates returned;
  count({.return_updates = &returned});
  EXPECT_TRUE(graph.get_updates().empty());
  expect_counts(returned, {5, 10});

  const Variable other = graph.variable("other", 1);
  other.assign(other + 1);
  EXPECT_EQ(merge_updates(merge_updates(returned, graph.get_updates()), returned).size(), 2);
  count();
  expect_error([&] { merge_updates(returned, graph.get_updates()); }, {"counter", "lost"});
}

TEST_F(UpdateCollections, AConditionReadsUnderItsLoopsKey) {
  const auto count_to = [&](double bound) {
    const auto body = [&](Expr steps) {
      counter.assign(counter + 1);
      return steps + 1;
    };
    return while_loop([&](Expr) { return counter < bound; }, body, zero, {.updates_key = "decoding"});
  };
  expect_values({}, {count_to(3), count_to(3), count_to(5)}, {}, {3.0, 0.0, 2.0});
}

TEST_F(UpdateCollections, OnlyTheBranchTakenWrites) {
  const auto adding = [&](double amount) {
    return [this, amount] {
      counter.assign(counter + amount);
      return zero;
    };
  };
  cond(counter < 2, adding(1), adding(10));
  expect_counts(graph.get_updates(), {1, 2, 12});
}

TEST_F(UpdateCollections, GradientsFlowThroughWrites) {
  const Variable product = graph.variable("product", 2.0);
  const Expr xs = graph.input("xs", float64, {"steps"});
  map(
      [&](Expr e) {
        product.assign(product * e);
        return e;
      },
      xs);
  const Expr last = product;
  expect_values({xs}, {last, grad(last, xs), grad(last, product)}, {numbers({3, 5})}, {30.0, numbers({10, 6}), 15.0});
}

TEST_F(UpdateCollections, DrawsAreNewAtEachStepAndCall) {
  const auto inner = [&](Expr) {
    return scan([&](Expr) { return graph.uniform(float64, {}); }, zero, {.steps = 3}).outputs;
  };
  const Expr draws = map(inner, graph.zeros(float64, {4}));
  expect_agreement({}, {draws}, {}, 0);
  for (const Configuration& configuration : configurations()) {
    const Function function = compile({}, {draws}, configuration.options);
    std::set<double> distinct;
    for (int call = 0; call < 2; ++call) {
      for (const double value : function()[0].to_vector<double>()) distinct.insert(value);
    }
    EXPECT_EQ(distinct.size(), 24) << configuration.name;
  }
}

TEST_F(UpdateCollections, DropoutInABodyPartsTheSides) {
  const auto mask = [&] {
    return NeuralVariable(cast(graph.uniform(float64, {2, 40}) < 0.5, float64), graph.full(float64, {2, 40}, 1));
  };
  const NeuralVariable ones(graph.full(float64, {3, 2, 40}, 1));
  const NeuralVariable each_step = map([&](const NeuralVariable& x) { return x * mask(); }, ones);
  const NeuralVariable kept = mask();
  const NeuralVariable recurrent = map([&](const NeuralVariable& x) { return x * kept; }, ones);
  const auto differs = [](const NeuralVariable& x) { return max(abs(x[0] - x[2])).train(); };
  expect_values({}, {differs(each_step), differs(recurrent), min(recurrent).train()}, {}, {1.0, 0.0, 0.0});

  const Tensor before = graph.random_state().value();
  expect_values({}, {min(each_step).test(), min(recurrent).test()}, {}, {1.0, 1.0});
  EXPECT_TRUE(close(graph.random_state().value(), before, 0));
}

TEST_F(UpdateCollections, AWriteBelongsToOneSide) {
  const Expr train = graph.input("train", float64, {"steps"});
  const Expr test = graph.input("test", float64, {"steps"});
  const Variable calls = graph.variable("calls", 0);
  const auto body = [&](const NeuralVariable& x) {
    counter.assign(counter.read("training") + x.train(), "training");
    counter.assign(counter.read("test") + x.test(), "test");
    calls.assign(calls.read("test") + 1, "test");
    return x;
  };
  map(body, NeuralVariable(train, test));
  // Each compiles without the other side's input.
  expect_values({train}, {counter.read("training")}, {numbers({1, 2})}, {3.0});
  expect_values({test}, {counter.read("test"), calls.read("test")}, {numbers({10, 20})}, {30.0, 2});
}

}  // namespace
}  // namespace gyre::testing
