#include "core/checks.hpp"

namespace gyre::testing {
namespace {

class Scan : public ::testing::Test {
 protected:
  Graph graph;
  Expr xs = graph.input("xs", float64, {"steps"});
  Expr w = graph.input("w", float64, {});
  Expr rows = graph.input("rows", float64, {"steps", "batch"});
  Expr lengths = graph.input("lengths", int32, {"batch"});

  Expr constant(const std::vector<double>& values) { return graph.constant(numbers(values)); }
  Expr matrix(const std::vector<double>& values) { return graph.constant(numbers({3, 2}, values)); }
};

TEST_F(Scan, AddsInEitherDirection) {
  const auto sums = [&](const ScanOptions& options) { return scan(add, 23.0, xs, options).outputs; };
  expect_values(
      {xs}, {sums({}), sums({.inclusive = true}), sums({.reverse = true}), sums({.reverse = true, .inclusive = true})},
      {numbers({1, 2, 3})},
      {numbers({24, 26, 29}), numbers({23, 24, 26, 29}), numbers({29, 28, 26}), numbers({29, 28, 26, 23})});
  expect_values({}, {scan(add, constant({23, 24}), matrix({0, 1, 2, 3, 4, 5})).outputs}, {},
                {numbers({3, 2}, {23, 25, 25, 28, 29, 33})});
}

TEST_F(Scan, CapturesAndTakesInvariants) {
  const Expr captured = scan([&](Expr total, Expr e) { return total + w * e; }, 23.0, xs).outputs;
  using Named = std::map<std::string, Expr>;
  const Expr passed =
      scan([](Expr total, Expr e, const Named& given) { return total + given.at("w") * e; }, 23.0, xs, Named{{"w", w}})
          .outputs;
  expect_values({xs, w}, {captured, passed}, {numbers({0, 1, 2}), 5.0}, {numbers({23, 28, 38}), numbers({23, 28, 38})});

  const Expr drawn = graph.uniform(float64, {});
  const Expr sums = scan([&](Expr total, Expr e) { return total + drawn * e; }, 23.0, xs).outputs;
  expect_values({xs}, {(sums - 23) / drawn}, {numbers({0, 1, 2})}, {numbers({0, 1, 3})});
}

TEST_F(Scan, TakesSeveralCarriesAndSequences) {
  using Pair = std::tuple<Expr, Expr>;
  const auto [sums, products] =
      scan([](const Pair& carry, Expr e) { return Pair{get<0>(carry) + e, get<1>(carry) * e}; },
           std::tuple{23.0, constant({1, 2})}, xs)
          .outputs;
  const Expr dots = scan([](Expr total, const Pair& e) { return total + get<0>(e) * get<1>(e); }, constant({0, 0}),
                         Pair{xs, matrix({1, 2, 2, 3, 3, 4})})
                        .outputs;
  expect_values({xs}, {sums, products, dots}, {numbers({1, 2, 3})},
                {numbers({24, 26, 29}), numbers({3, 2}, {1, 2, 2, 4, 6, 12}), numbers({3, 2}, {1, 2, 5, 8, 14, 20})});
}

TEST_F(Scan, KeepsNestsAndCollectsWithoutFeedingBack) {
  using State = std::map<std::string, Exprs>;
  const auto body = [](const State& state, Expr e, LoopStep& step) {
    const State next{{"sum", {state.at("sum")[0] + e}}, {"last", {e, state.at("last")[0]}}};
    return Emit{next, std::pair{e * e, Exprs{step.index()}}};
  };
  const auto [state, outputs] = scan(body, State{{"sum", {w}}, {"last", {w, w}}}, xs, {.reverse = true});
  expect_values({xs, w}, flatten(std::tuple{state, outputs}), {numbers({1, 2, 3}), 10.0},
                {1.0, 2.0, 16.0, numbers({1, 4, 9}), numbers({0, 1, 2})});
  const auto packed = pack_sequence_as(state, std::vector<int>{1, 2, 3});
  EXPECT_EQ(packed, (std::map<std::string, std::vector<int>>{{"last", {1, 2}}, {"sum", {3}}}));
}

TEST_F(Scan, MapsAndFolds) {
  const Expr total = foldr(add, 0.0, xs);
  expect_values({xs}, {total, grad(total, xs)}, {numbers({1, 2, 3, 4, 5, 6, 7, 8, 9, 10})},
                {55.0, Tensor::full(float64, {10}, 1)});
  const auto digits = [](Expr number, Expr e) { return 10 * number + e; };
  const Exprs folds{foldr(digits, xs), grad(foldr(digits, xs), xs), foldl(digits, xs)};
  expect_values({xs}, folds, {numbers({1, 2, 3})}, {321.0, numbers({1, 10, 100}), 123.0});
  expect_values({xs}, folds, {numbers({7})}, {7.0, numbers({1}), 7.0});
  expect_call_error({xs}, {folds[0]}, {numbers({})}, {"foldr", "empty", "initial value"});
  expect_call_error({xs}, {folds[2]}, {numbers({})}, {"foldl", "empty", "initial value"});
  const Expr positions = foldl([](Expr number, Expr, LoopStep& step) { return 10 * number + step.index(); }, xs);
  expect_values({xs}, {map([](Expr e) { return e * e; }, xs), positions}, {numbers({1, 2, 3})},
                {numbers({1, 4, 9}), 112.0});
}

TEST_F(Scan, Taps) {
  const OutputTaps start{constant({0, 1}), {-2, -1}};
  const auto [window, fibonacci] = scan([](const Exprs& h) { return h[0] + h[1]; }, start, {.steps = 6});
  expect_values({}, {fibonacci, window}, {}, {numbers({1, 2, 3, 5, 8, 13}), numbers({8, 13})});
  const Expr gapped =
      scan([](const Exprs& h) { return h[0] - h[1]; }, OutputTaps{xs, {-1, -3}}, {.steps = 3, .inclusive = true})
          .outputs;
  expect_values({xs}, {gapped}, {numbers({1, 2, 7})}, {numbers({7, 6, 4, -3})});

  const Expr sums = map([](const Exprs& e) { return e[0] + e[1] + e[2]; }, sequence_taps(xs, {-1, 0, 1}));
  expect_values({xs}, {sums, grad(sums, xs)}, {numbers({1, 2, 3, 4, 5})},
                {numbers({6, 9, 12}), numbers({1, 2, 3, 2, 1})});
  expect_values({xs}, {sums}, {numbers({1})}, {numbers({})});
}

TEST_F(Scan, StopsEarly) {
  const auto body = [](Expr total, Expr e, LoopStep& step) {
    step.until(total + e * e > 10);
    return total + e * e;
  };
  const auto [total, totals] = scan(body, 0.0, xs);
  expect_values({xs}, {total, totals, grad(total, xs)}, {numbers({1, 2, 3, 4, 5, 6})},
                {14.0, numbers({1, 5, 14}), numbers({2, 4, 6, 0, 0, 0})});
  expect_values({xs}, {total, totals}, {numbers({1, 2})}, {5.0, numbers({1, 5})});
  const auto [last, backwards] = scan(body, 0.0, xs, {.reverse = true, .inclusive = true});
  expect_values({xs}, {backwards, grad(last, xs)}, {numbers({5, 4, 3, 2})},
                {numbers({13, 4, 0}), numbers({0, 0, 6, 4})});
  const auto doubling = [](Expr v, LoopStep& step) {
    step.until(v > 100);
    step.until(step.index() == 2);
    return 2 * v;
  };
  expect_values({w}, {scan(doubling, w).outputs}, {1.0}, {numbers({2, 4, 8})});
}

TEST_F(Scan, TruncatesItsGradient) {
  const Expr start = graph.input("start", float64, {});
  const Expr steps = graph.input("steps", int64, {});
  for (const Dim& count : {Dim(4), Dim::of(steps)}) {
    const auto slopes = [&](std::optional<std::int64_t> window) {
      const Expr h =
          scan([&](Expr v) { return w * v + 1; }, start, {.steps = count, .truncate_gradient = window}).carry;
      return stack({h, grad(h, w), grad(h, start)});
    };
    expect_values({w, start, steps}, {slopes({}), slopes(2), slopes(4), slopes(9)}, {0.5, 0.0, 4},
                  {numbers({1.875, 2.75, 0.0625}), numbers({1.875, 2.5, 0}), numbers({1.875, 2.75, 0.0625}),
                   numbers({1.875, 2.75, 0.0625})});
  }
}

TEST_F(Scan, TruncatesEachRowAtItsOwnEnd) {
  const Expr start = zeros_like(rows[0]);
  const auto slopes = [&](bool reverse, bool checkpoint) {
    const Expr last = foldl(add, start, rows,
                            {.reverse = reverse, .lengths = lengths, .truncate_gradient = 2, .checkpoint = checkpoint});
    return grad(last, {rows, start});
  };
  for (const bool checkpoint : {false, true}) {
    const Tensors arguments{Tensor::zeros(float64, {4, 3}), integers({4, 3, 1})};
    expect_values({rows, lengths}, slopes(false, checkpoint), arguments,
                  {numbers({4, 3}, {0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 0, 0}), numbers({0, 0, 1})});
    expect_values({rows, lengths}, slopes(true, checkpoint), arguments,
                  {numbers({4, 3}, {1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0}), numbers({0, 0, 1})});
  }
}

TEST_F(Scan, RunsZeroSteps) {
  const Expr start = graph.input("start", float64, {});
  const auto inner = [&](Expr h) { return scan([&](Expr v, Expr e) { return v * w + e; }, h, xs); };
  const auto [last, outputs] = inner(start);
  const auto [nested, stacks] =
      scan([&](Expr h) { return Emit{inner(h).carry, inner(h).outputs}; }, start, {.steps = 3});
  expect_values({xs, w, start},
                {last, outputs, grad(last, start), grad(last, w), nested, stacks, grad(nested, start), grad(nested, w)},
                {numbers({}), 3.0, 5.0}, {5.0, numbers({}), 1.0, 0.0, 5.0, numbers({3, 0}, {}), 1.0, 0.0});
}

TEST_F(Scan, HonoursLengths) {
  const Tensors arguments{numbers({4, 3}, {1, 1, nan, 2, nan, nan, 3, nan, nan, nan, nan, nan}), integers({3, 1, 0}),
                          0.5};
  const Expr start = graph.full(float64, {rows.shape(1)}, 2);
  const auto run = [&](bool reverse, bool inclusive) {
    return scan([&](Expr h, Expr x) { return w * h + x; }, start, rows,
                {.reverse = reverse, .inclusive = inclusive, .lengths = lengths});
  };
  const auto [last, forwards] = run(false, false);
  expect_values({rows, lengths, w},
                {last, forwards, grad(last, rows), grad(last, w), run(false, true).outputs, run(true, true).outputs},
                arguments,
                {numbers({4.5, 2, 2}), numbers({4, 3}, {2, 2, 0, 3, 0, 0, 4.5, 0, 0, 0, 0, 0}),
                 numbers({4, 3}, {0.25, 1, 0, 0.5, 0, 0, 1, 0, 0, 0, 0, 0}), 6.5,
                 numbers({5, 3}, {2, 2, 2, 2, 2, 0, 3, 0, 0, 4.5, 0, 0, 0, 0, 0}),
                 numbers({5, 3}, {3, 2, 2, 4, 2, 0, 4, 0, 0, 2, 0, 0, 0, 0, 0})});

  const auto count_active = [&](Expr count, Expr, LoopStep& step) {
    EXPECT_TRUE(active_rows(graph).is(step.active()));
    return count + sum(cast(step.active(), int32));
  };
  expect_values({rows, lengths, w}, {scan(count_active, 0, rows, {.lengths = lengths}).outputs}, arguments,
                {numbers({2, 3, 4, 4})});
  EXPECT_FALSE(active_rows(graph).defined());
}

TEST_F(Scan, FinishedRowsStayOutOfSecondDerivatives) {
  // In a finished row the body divides zero by zero.
  const auto body = [&](Expr h, Expr x) { return w * (h + x) / sqrt(h * h + x * x); };
  const Expr outputs = scan(body, ones_like(rows[0]), rows, {.lengths = lengths}).outputs;
  expect_derivatives({rows, lengths, w}, {outputs}, {numbers({2, 3}, {1, 2, 3, 4, 5, 6}), integers({2, 1, 0}), 0.7});
}

TEST_F(Scan, ASharedValueKeepsItsGradientInFinishedRows) {
  const Expr shared = graph.input("shared", float64, {"batch"});
  const auto body = [&](const Exprs& carry, Expr x) {
    return Exprs{carry[0] + x * shared, carry[1] + sum(carry[2] * shared), carry[2] * 2};
  };
  const Exprs last = foldl(body, Exprs{zeros_like(shared), w, ones_like(w)}, rows, {.lengths = lengths});
  expect_values({rows, lengths, w, shared}, {grad(sum(last[0]) + last[1], shared)},
                {numbers({2, 2}, {10, 20, 30, nan}), integers({2, 1}), 0.0, numbers({1, 1})}, {numbers({43, 23})});
}

TEST_F(Scan, FoldsRaggedRowsWithNoInitialValue) {
  const auto digits = [](Expr number, Expr e) { return 10 * number + e; };
  const Exprs folds{foldl(digits, rows, {.lengths = lengths}), foldr(digits, rows, {.lengths = lengths})};
  const Tensor values = numbers({3, 3}, {1, 4, 6, 2, 5, nan, 3, nan, nan});
  expect_values({rows, lengths}, folds, {values, integers({3, 2, 1})}, {numbers({123, 45, 6}), numbers({321, 54, 6})});
  expect_call_error({rows, lengths}, folds, {values, integers({3, 2, 0})}, {"empty", "initial value"});
}

TEST_F(Scan, CheckpointsChangeNoValueAndNoDraw) {
  std::mt19937 random(1);
  for (const int variant : {0, 1, 2, 3, 4, 5, 6}) {
    const bool stops = (variant & 4) != 0;
    const auto compiled = [&](bool checkpoint) {
      Graph own(7);
      const Exprs in{own.input("rows", float64, {"steps", "batch"}), own.input("lengths", int32, {"batch"}),
                     own.input("w", float64, {})};
      const auto body = [&](Expr h, Expr x, LoopStep& step) {
        if (stops) step.until(step.index() == 5);
        return tanh(in[2] * h + x * own.uniform(float64, x.shape()) + 0.1 * cast(step.index(), float64));
      };
      const ScanOptions options{
          .reverse = (variant & 1) != 0, .lengths = (variant & 2) != 0 ? in[1] : Expr(), .checkpoint = checkpoint};
      const auto [last, all] = scan(body, own.full(float64, in[1].shape(), 0.3), in[0], options);
      return compile(in, with_derivatives(in, {last, all}));
    };
    const Function whole = compiled(false);
    const Function in_pieces = compiled(true);
    for (const int steps : {0, 1, 9, 11}) {
      const Tensors arguments{random_tensor(random, float64, {steps, 3}), integers({steps, steps / 2, 0}), 0.8};
      const Tensors expected = whole.call(arguments);
      const Tensors actual = in_pieces.call(arguments);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(close(actual[i], expected[i], 1e-10))
            << "variant " << variant << ", steps " << steps << ", output " << i;
      }
    }
  }
}

TEST_F(Scan, ABodysShapesMayChangeWithTheStep) {
  const Expr start = graph.input("start", float32, {"batch", 2});
  const auto body = [](Expr h, LoopStep& step) {
    return sum(broadcast_to(h, {Dim::of(step.index() + 1), h.shape(0), 2}), {0});
  };
  const Expr last = scan(body, start, {.steps = 4}).carry;
  expect_values({start}, {last, grad(last, start)}, {Tensor::of<float>({1, 2}, {1, 2})},
                {numbers({1, 2}, {24, 48}), numbers({1, 2}, {24, 24})});
}

TEST_F(Scan, AMaximumFindsItsOperandHoweverThatIsRounded) {
  const Expr sequence = graph.input("sequence", float32, {6, "batch", 8});
  const Expr gain = graph.input("gain", float32, {8});
  const Expr mixer = graph.input("mixer", float32, {8, 8});
  std::mt19937 random(1);
  const Tensors arguments{random_tensor(random, float32, {6, 5, 8}), random_tensor(random, float32, {8}),
                          random_tensor(random, float32, {8, 8})};
  using Choice = std::function<Expr(const Expr& x, const Expr& h)>;
  const Choice choices[] = {
      [](const Expr& x, const Expr&) { return max(x, {1}, true); },
      [](const Expr& x, const Expr& h) { return h * max(x, {1}, true); },
      [&](const Expr& x, const Expr& h) { return h * maximum(x, matmul(h, mixer)); },
      [&](const Expr& x, const Expr& h) { return h * minimum(matmul(h, mixer), x); },
      [](const Expr& x, const Expr& h) {
        return scan([&](Expr inner, LoopStep&) { return tanh(inner + max(x, {1}, true)); }, h, {.steps = 2}).carry;
      }};
  for (const Choice& choose : choices) {
    // The product has two uses going forwards, but one going back, where it can be fused with the addition.
    const auto body = [&](Expr h, Expr element) { return 0.3 * (gain * h) + 0.5 * choose(gain * h + element, h); };
    const Expr last = scan(body, sequence[0], sequence).carry;
    expect_agreement({sequence, gain, mixer}, grad(sum(last), Exprs{sequence, gain}), arguments, 1e-4);
  }
}

TEST_F(Scan, SelectsTheBestRows) {
  const Expr indices = graph.constant(integers({2, 0, 2}));
  const Expr state = matrix({1, 2, 3, 4, 5, 6});
  const List history = List(graph, float64, {3}).push(constant({7, 8, 9}));
  const NeuralVariable sequence(rows, rows, lengths);
  const auto [picked, scalar, list, ragged] = select_nbest(std::tuple{Exprs{state, xs}, w, history, sequence}, indices);
  expect_values({xs, w, rows, lengths},
                {picked[0], picked[1], grad(picked[1], xs), scalar, list.stack(), ragged.train(), ragged.lengths()},
                {numbers({1, 2, 3}), 4.0, numbers({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}), integers({1, 2, 3})},
                {numbers({3, 2}, {5, 6, 1, 2, 5, 6}), numbers({3, 1, 3}), numbers({1, 0, 2}), 4.0,
                 numbers({1, 3}, {9, 7, 9}), numbers({3, 3}, {3, 1, 3, 6, 4, 6, 9, 7, 9}), integers({3, 1, 3})});
}

}  // namespace
}  // namespace gyre::testing
