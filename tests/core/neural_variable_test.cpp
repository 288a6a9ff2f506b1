#include <limits>

#include "core/checks.hpp"
#include "core/loops/loop.hpp"

namespace gyre::testing {
namespace {

using Neural = NeuralVariable;

class NeuralVariables : public ::testing::Test {
 protected:
  Graph graph;
  Expr a = graph.input("a", float64, {"steps", 2});
  Expr b = graph.input("b", float64, {"steps", 2});
  Expr lengths = graph.input("lengths", int32, {2});
  Neural shared{a};
  Neural two_sided{a, b};
  Neural ragged{a, b, lengths};

  /// Rows [1, 2, 3] and [4], and ten times that for testing.
  void expect_ragged(const Neural& x, const Tensor& expected, const std::vector<std::int32_t>& expected_lengths = {}) {
    ASSERT_EQ(x.lengths().defined(), !expected_lengths.empty());
    const Tensors arguments{numbers({3, 2}, {1, 4, 2, nan, 3, nan}), numbers({3, 2}, {10, 40, 20, nan, 30, nan}),
                            integers({3, 1})};
    expect_values({a, b, lengths}, {clear_padding(x).train()}, arguments, {expected});
    expect_values({b, a, lengths}, {clear_padding(x).test()}, arguments, {expected});
    if (x.lengths().defined()) expect_values({a, b, lengths}, {x.lengths()}, arguments, {integers(expected_lengths)});
  }

  void expect_sides(const Neural& x, const Tensor& train, const Tensor& test) {
    expect_values({a}, {x.train()}, {numbers({2, 2}, {1, 2, 3, 4})}, {train});
    expect_values({b}, {x.test()}, {numbers({2, 2}, {5, 6, 7, 8})}, {test});
  }
};

TEST_F(NeuralVariables, TheSidesAreOneUntilTheyDiffer) {
  const Neural y = tanh(2 * shared + a) / shared;
  EXPECT_TRUE(y.train().is(y.test()));
  const Variable v = graph.variable("v", 10.0);
  expect_sides(1 - two_sided * v, numbers({2, 2}, {-9, -19, -29, -39}), numbers({2, 2}, {-49, -59, -69, -79}));
}

TEST_F(NeuralVariables, ApplyKeepsTheWidthUnlessGivenOne) {
  const Neural negated = two_sided.apply([](const Expr& x) { return -x; });
  EXPECT_EQ(negated.dim(), 2);
  expect_sides(negated[0], numbers({-1, -2}), numbers({-5, -6}));
  const auto doubled = [](const Expr& x) { return concat(x, x); };
  EXPECT_EQ(two_sided.apply(doubled, 4).dim(), 4);
  expect_error([&] { two_sided.apply(doubled); }, {"width is not 2", "lift"});
  expect_error([&] { (void)transpose(two_sided).dim(); }, {"run time"});
}

TEST_F(NeuralVariables, IndexesAndSlices) {
  EXPECT_EQ(two_sided[-1].dim(), 2);
  EXPECT_EQ(slice(two_sided, 1, 1, 2).dim(), 1);
  expect_sides(two_sided[-1], numbers({3, 4}), numbers({7, 8}));
  expect_sides(two_sided[two_sided.shape(0) - 2], numbers({1, 2}), numbers({5, 6}));
  expect_sides(slice(two_sided, 1, 1, 2), numbers({2, 1}, {2, 4}), numbers({2, 1}, {6, 8}));
  expect_sides(two_sided.shape(0), 2, 2);
}

TEST_F(NeuralVariables, IsTheConstantLayer) {
  Layer& layer = two_sided;
  EXPECT_TRUE(layer(shared * 2).train().is(a));
  EXPECT_TRUE(layer(shared * 2).test().is(b));
}

TEST_F(NeuralVariables, SamplesLetValuesBeSeenWhileBuilding) {
  expect_error([&] { (void)shared.test_value(); }, {"set_test_value", "no value is given"});
  shared.set_test_value(numbers({1, 2}, {1, 2}));
  EXPECT_TRUE(close((two_sided * 3).test_value(), numbers({1, 2}, {3, 6})));
  shared.set_test_value(numbers({2, 2}, {1, 2, 3, 4}));
  EXPECT_TRUE(close(foldl(add, shared).test_value(), numbers({4, 6})));
  EXPECT_TRUE(two_sided.test().is(b));
  const Neural noise(graph.uniform(float64, {3}));
  EXPECT_TRUE(close(noise.test_value(), noise.test_value(), 0));
  expect_error([&] { shared.set_test_value(1.0); }, {"'a'", "sample"});
}

TEST_F(NeuralVariables, LiftsAnyFunction) {
  int calls = 0;
  const auto ends = [&](const Exprs& x, int axis) {
    ++calls;
    return std::pair{x[0] + x[1], sum(x[0], {axis})};
  };
  lift(ends, std::vector<Neural>{shared, shared}, 0);
  EXPECT_EQ(calls, 1);
  const auto [twice, total] = lift(ends, std::vector<Neural>{ragged, two_sided}, 0);
  expect_ragged(twice, numbers({3, 2}, {2, 8, 4, 0, 6, 0}), {3, 1});
  EXPECT_FALSE(total.lengths().defined());
  expect_sides(total, numbers({4, 6}), numbers({12, 14}));
}

TEST_F(NeuralVariables, ReductionsLeavePaddingOut) {
  expect_ragged(sum(ragged), 10.0);
  expect_ragged(mean(ragged), 2.5);
  expect_ragged(mean(ragged, {0}), numbers({2, 4}));
  expect_ragged(mean(ragged, {1}), numbers({2.5, 2, 3}));
  expect_ragged(max(-ragged, {0}), numbers({-1, -4}));
  expect_ragged(min(ragged, {0}), numbers({1, 4}));
  expect_ragged(argmax(ragged, 0), numbers({2, 0}));
  expect_ragged(exp(log_sum_exp(log(ragged), 0)), numbers({1, 2}, {6, 4}));
  expect_ragged(softmax(log(ragged), 0) * 6, numbers({3, 2}, {1, 6, 2, 0, 3, 0}), {3, 1});
  expect_ragged(exp(log_softmax(log(ragged), 0)) * 6, numbers({3, 2}, {1, 6, 2, 0, 3, 0}), {3, 1});
  expect_ragged(sum(expand_dims(ragged, 2), {-1}), numbers({3, 2}, {1, 4, 2, 0, 3, 0}), {3, 1});
}

TEST_F(NeuralVariables, LengthsFollowRearrangements) {
  expect_ragged(ragged[-1], numbers({3, 4}));
  expect_ragged(ragged[-2], numbers({2, 0}));
  expect_ragged(ragged[1], numbers({2, 0}));
  expect_ragged(flip(ragged, 0), numbers({3, 2}, {3, 4, 2, 0, 1, 0}), {3, 1});
  expect_ragged(flip(ragged, 1), numbers({3, 2}, {4, 1, 0, 2, 0, 3}), {1, 3});
  expect_ragged(slice(ragged, 0, 1, a.shape(0)) - slice(ragged, 0, 0, -1), numbers({2, 2}, {1, 0, 1, 0}), {2, 0});
  expect_ragged(split(ragged, 2, 1)[1], numbers({3, 1}, {4, 0, 0}), {1});
  expect_ragged(pad(ragged, 0, 1, 1), numbers({5, 2}, {0, 0, 1, 4, 2, 0, 3, 0, 0, 0}), {5, 3});
  expect_ragged(concat({expand_dims(ragged[0], 0), ragged}, 0), numbers({4, 2}, {1, 4, 1, 4, 2, 0, 3, 0}), {4, 2});
  expect_ragged(concat({slice(two_sided, 1, 0, 1), ragged}, 1), numbers({3, 3}, {1, 1, 4, 2, 2, 0, 3, 3, 0}),
                {3, 3, 1});
  expect_ragged(transpose(ragged), numbers({2, 3}, {1, 2, 3, 4, 0, 0}));
  expect_ragged(reshape(ragged, {-1}), numbers({1, 4, 2, 0, 3, 0}));
  expect_ragged(ragged + graph.zeros(float64, {1, 1, 1}), numbers({1, 3, 2}, {1, 4, 2, 0, 3, 0}));
  expect_ragged(matmul(stack({ragged, ragged}, 2), graph.constant(numbers({1, 2}))),
                numbers({3, 2}, {3, 12, 6, 0, 9, 0}), {3, 1});
  expect_ragged(sequence_taps(ragged, {-1, 1})[1], numbers({1, 2}, {3, 0}), {1, 0});
  expect_error([&] { concat({ragged, ragged}, 0); }, {"part 0", "padding"});
  expect_error([&] { slice(ragged, 0, -2, a.shape(0)); }, {"different steps", "flip"});
}

TEST_F(NeuralVariables, CarriesTokenIds) {
  const Neural ids = select(real_steps(ragged), cast(clear_padding(ragged), int32), -7);
  const Expr table = graph.constant(numbers({0, 10, 20, 30, 40}));
  expect_ragged(gather(table, ids), numbers({3, 2}, {10, 40, 20, 0, 30, 0}), {3, 1});
  expect_ragged(scatter_add(table, ids, ones_like(a)), numbers({0, 11, 21, 31, 41}));
  expect_ragged(sum(one_hot(ids, 5), {0, 1}), numbers({0, 1, 1, 1, 1}));
}

TEST_F(NeuralVariables, UnequalLengthsAreAnError) {
  const Expr others = graph.input("others", int32, {2});
  const Expr total = sum(ragged + ragged.with_lengths(others)).train();
  const Tensor ones = Tensor::full(float64, {2, 2}, 1);
  expect_values({a, lengths, others}, {total}, {ones, integers({2, 1}), integers({2, 1})}, {6.0});
  expect_call_error({a, lengths, others}, {total}, {ones, integers({2, 1}), integers({2, 2})},
                    {"lengths differ", "with_lengths"});
}

TEST_F(NeuralVariables, OneLoopServesBothSidesUnlessTheyPart) {
  int traces = 0;
  const auto body = [&](const Neural& h, const Neural& x) {
    ++traces;
    return while_loop([](const Neural& v) { return sum(v) < 9; }, [&](const Neural& v) { return v * 2 + x; }, h);
  };
  const Neural start(graph.zeros(float64, {2}));
  const Neural same = scan(body, start, shared, {.name = "rnn"}).outputs;
  EXPECT_TRUE(same.train().is(same.test()));
  ASSERT_EQ(loops_of({same.train()}).size(), 2);
  expect_sides(scan(body, start, two_sided).carry, numbers({3, 6}), numbers({5, 6}));
  EXPECT_EQ(traces, 2);

  const Neural scale(graph.constant(1.0), graph.constant(2.0));
  const Neural late = foldl([&](const Neural& h, const Neural& x) { return h * scale + x; }, start, shared);
  expect_values({a}, {late.train(), late.test()}, {numbers({2, 2}, {1, 2, 3, 4})}, {numbers({4, 6}), numbers({5, 8})});
}

TEST_F(NeuralVariables, OneSideMayUseTheOther) {
  const auto body = [](const Neural& h, const Neural& x) { return Neural(h.train() + h.test(), h.test() + x.test()); };
  const Neural last = foldl(body, Neural(graph.zeros(float64, {2})), two_sided);
  expect_values({b}, {last.train(), last.test()}, {numbers({2, 2}, {5, 6, 7, 8})},
                {numbers({5, 6}), numbers({12, 14})});
}

TEST_F(NeuralVariables, EveryLoopTakesThem) {
  const auto [last, sums] = scan(add, Neural(graph.zeros(float64, {2})), ragged);
  expect_ragged(last, numbers({6, 4}));
  expect_ragged(sums, numbers({3, 2}, {1, 4, 3, 0, 6, 0}), {3, 1});
  expect_ragged(foldr([](const Neural& n, const Neural& e) { return 10 * n + e; }, ragged), numbers({321, 4}));
  expect_ragged(cond(
                    sum(ragged) > 0, [&] { return ragged * 2; }, [&] { return ragged; }),
                numbers({3, 2}, {2, 8, 4, 0, 6, 0}), {3, 1});
  expect_ragged(cond(
                    sum(lengths) < 0, [&] { return ragged; }, [&] { return ragged.with_lengths(lengths - 1); }),
                numbers({3, 2}, {1, 0, 2, 0, 0, 0}), {2, 0});
  expect_sides(cond(
                   sum(two_sided) > 15, [&] { return two_sided[0]; }, [&] { return two_sided[1]; }),
               numbers({3, 4}), numbers({5, 6}));

  const auto doubling = [](const Neural& v, const NeuralList& seen) { return std::tuple{v * 2, seen.push(v)}; };
  const auto [v, seen] = while_loop([](const Neural& x, const NeuralList&) { return x < 6; }, doubling,
                                    std::tuple{two_sided[0][0], NeuralList(graph, float64, {})});
  expect_sides(seen.stack(), numbers({1, 2, 4}), numbers({5}));
  expect_sides(NeuralTensorArray::unstack(two_sided).write(0, two_sided[1]).stack(), numbers({2, 2}, {3, 4, 3, 4}),
               numbers({2, 2}, {7, 8, 7, 8}));
}

}  // namespace
}  // namespace gyre::testing
