#include <limits>

#include "core/checks.hpp"

namespace gyre::testing {
namespace {

class BadInput : public ::testing::Test {
 protected:
  Graph graph;
  Expr x = graph.input("x", float64, {});
  Expr xs = graph.input("xs", float64, {"steps"});
  Expr ys = graph.input("ys", float64, {"others"});
  Expr i = graph.input("i", int32, {});
  Expr three = graph.zeros(float64, {3});

  using Named = std::map<std::string, Expr>;
};

TEST_F(BadInput, ABodyChangesItsCarry) {
  const auto returning = [&](const Named& next) {
    return [this, next] {
      foldl([&](const Named&, Expr) { return next; }, Named{{"c", x}, {"h", three}}, xs, {.name = "rnn"});
    };
  };
  expect_error(returning({{"c", x}}), {"foldl 'rnn'", "lacks carry[\"h\"]", "structure of the initial carry"});
  expect_error(returning({{"c", x}, {"h", three}, {"z", x}}), {"extra leaf, carry[\"z\"]"});
  expect_error(returning({{"c", x}, {"g", three}}), {"carry[\"g\"] in the place of carry[\"h\"]"});
  expect_error(returning({{"c", i}, {"h", three}}), {"carry[\"c\"] is int32[] but must be float64[]", "cast"});
  expect_error(returning({{"c", x}, {"h", concat(three, three)}}),
               {"carry[\"h\"] is float64[6] but must be float64[3]", "List"});
  expect_error(returning({{"c", x}, {"h", Expr()}}), {"carry[\"h\"]", "undefined"});
  expect_error([&] { foldl([](Expr h, Expr) { return Exprs{h}; }, x, xs); }, {"carry[0] in the place of carry"});
  expect_error([&] { foldl([](Expr h, Expr) { return NeuralVariable(h); }, x, xs); },
               {"NeuralVariable in the place of an Expr"});
  expect_error([&] { foldl([&](Expr h, Expr) { return pad(h, 0, 0, 1); }, ys, xs); },
               {"float64[others+1] but must be float64[others]"});
  expect_error(
      [&] {
        foldl([&](const TensorArray&, Expr) { return TensorArray(graph, 3, float64, {}); },
              TensorArray(graph, 2, float64, {}), xs);
      },
      {"of 3 elements"});

  const Expr resized = foldl([&](Expr, Expr) { return ys; }, xs, xs, {.name = "rnn"});
  expect_values({xs, ys}, {resized}, {numbers({1}), numbers({2})}, {numbers({2})});
  expect_call_error({xs, ys}, {resized}, {numbers({1}), numbers({2, 3})},
                    {"foldl 'rnn'", "carry", "keeps its type and shape"});
  // A failed trace leaves the graph usable.
  expect_values({xs}, {foldl(add, xs)}, {numbers({1, 2})}, {3.0});
}

TEST_F(BadInput, SequencesOfUnequalLength) {
  const auto both = [](const Exprs& e) { return e[0] + e[1]; };
  expect_error([&] { map(both, Exprs{three, concat(three, three)}); },
               {"sequences[1] is float64[6]", "that of sequences[0]", "slice or pad"});
  expect_error([&] { scan(add, x, three, {.steps = 2}); }, {"'steps'"});
  expect_error([&] { scan(add, x, x); }, {"sequences is a scalar"});
  expect_call_error({xs, ys}, {map(both, Exprs{xs, ys}, {.name = "zip"})}, {numbers({1, 2}), numbers({1})},
                    {"map 'zip'", "sequences[1]", "slice or pad"});
}

TEST_F(BadInput, AnIndexOutOfRange) {
  const TensorArray array(graph, 2, float64, {});
  const List list = List(graph, float64, {}).push(x);
  expect_error([&] { (void)array.read(2); }, {"TensorArray::read", "index 2"});
  expect_error([&] { (void)array.write(-1, x); }, {"TensorArray::write", "index -1"});
  expect_error([&] { (void)array.write(x, x); }, {"integer scalar"});
  expect_error([&] { (void)list.push(three); }, {"List::push", "float64[3] but must be float64[]"});
  expect_call_error({i}, {array.read(i)}, {2}, {"TensorArray::read", "2"});
  expect_call_error({i, x}, {array.write(i, x).stack()}, {-1, 0.0}, {"TensorArray::write", "-1"});
  expect_call_error({i, x}, {list.read(i)}, {1, 0.0}, {"List::read"});
  expect_call_error({x}, {list.pop().first.pop().second}, {0.0}, {"List::pop", "empty"});
  expect_call_error({i, xs}, {xs[i]}, {5, numbers({1})}, {"5"});
  expect_call_error({i}, {select_nbest(Named{{"h", three}}, expand_dims(i, 0)).at("h")}, {3},
                    {"select_nbest", "nest[\"h\"]"});
}

TEST_F(BadInput, AValueEscapesItsBody) {
  Expr escaped;
  map([&](Expr e) { return escaped = e * 2; }, xs, {.name = "first"});
  expect_error([&] { (void)(escaped + 1); }, {"escaped the body of 'first'", "return it"});
  expect_error([&] { scan(add, x, xs, {.lengths = escaped}); }, {"lengths", "escaped"});
  expect_error([&] { map([&](Expr e) { return Exprs{e, escaped}; }, xs); },
               {"output[1]", "escaped the body of 'first'"});
  expect_error([&] { compile({xs}, {escaped}); }, {"escaped the body of 'first'"});
  Graph other;
  expect_error([&] { scan(add, x, other.zeros(float64, {2})); }, {"sequences", "another graph"});
}

TEST_F(BadInput, OptionsThatCannotHold) {
  const auto same = [](Expr h) { return h; };
  const Expr lengths = graph.input("lengths", int32, {3});
  const Expr rows = graph.zeros(float64, {4, 3});
  const auto stopping = [&](Expr h, Expr, LoopStep& step) {
    step.until(x > 0);
    return h;
  };
  expect_error([&] { scan(same, x); }, {"never end", "LoopStep::until"});
  expect_error([&] { scan(same, 1.0, {.steps = 2}); }, {"Graph::constant"});
  expect_error([&] { scan(same, x, {.steps = -1}); }, {"negative"});
  expect_error([&] { scan(same, x, {.steps = 2, .truncate_gradient = 0}); }, {"at least 1"});
  expect_error([&] { foldl(add, x, xs, {.inclusive = true}); }, {"inclusive"});
  expect_error([&] { foldr(add, x, xs, {.reverse = true}); }, {"foldl"});
  expect_error([&] { foldl(add, graph.zeros(float64, {0})); }, {"empty", "initial value"});
  expect_error([&] { scan(stopping, three, rows, {.reverse = true, .lengths = lengths}); }, {"do not combine"});
  expect_error([&] { scan(add, three, rows, {.lengths = three}); }, {"integers [batch]"});
  expect_error([&] { scan(stopping, concat(three, three), rows, {.lengths = lengths}); },
               {"carry", "batch as first axis"});
  expect_error([&] { scan([](const Exprs& h) { return h[0]; }, OutputTaps{three, {-2}}, {.steps = 1}); },
               {"the 2 earlier values"});
  expect_error([&] { scan([](const Exprs& h) { return h[0]; }, OutputTaps{three, {0}}, {.steps = 1}); }, {"to -1"});
  const auto push = [](const List& list, Expr e) { return list.push(e); };
  expect_error([&] { scan(push, List(graph, float64, {}), xs); }, {"cannot be collected", "foldl"});
  expect_error([&] { foldl(push, List(graph, float64, {}), xs, {.truncate_gradient = 1}); }, {"truncate_gradient"});
  expect_error([&] { map([&](Expr, LoopStep& step) { return slice(xs, 0, 0, Dim::of(step.index())); }, xs); },
               {"shape of output", "pad"});
  expect_error([&] { pack_sequence_as(Named{{"a", x}, {"b", x}}, Exprs{x}); }, {"2 leaves", "structure[\"b\"]"});
  for (const bool checkpoint : {false, true}) {
    expect_call_error({lengths}, {foldl(add, three, rows, {.lengths = lengths, .checkpoint = checkpoint})},
                      {integers({1, 5, 1})}, {"length", "5"});
  }
}

TEST_F(BadInput, ConditionsAndBranches) {
  const auto same = [](Expr h) { return h; };
  expect_error([&] { while_loop(same, same, x, {.name = "search"}); }, {"while_loop 'search'", "boolean scalar"});
  expect_error([&] { while_loop([](Expr v) { return v > 0; }, same, xs); }, {"boolean scalar", "reduce"});
  const Variable tests = graph.variable("tests", 0);
  const auto counting = [&](Expr v) {
    tests.assign(tests + 1);
    return v > 0;
  };
  expect_error([&] { while_loop(counting, same, x); }, {"condition assigns", "'tests'"});
  expect_error([&] { cond(x > 0, [&] { return Exprs{x, x}; }, [&] { return Exprs{x}; }); },
               {"lacks result[1]", "both branches"});
  expect_error([&] { cond(x > 0, [&] { return x; }, [&] { return three; }, "choice"); },
               {"cond 'choice'", "float64[3] but must be float64[]"});
}

TEST_F(BadInput, TheFirstNanIsNamedWithItsStep) {
  const Expr total = foldl([](Expr h, Expr e) { return h + log(e); }, x, xs, {.name = "logs"});
  const Function checked = compile({x, xs}, {total}, {.check_nan = true});
  EXPECT_EQ(checked(0.0, numbers({1, 1}))[0].item<double>(), 0);
  expect_error([&] { checked(0.0, numbers({1, 1, -1, -1})); }, {"from log", "step 2 of loop 'logs'"});
}

}  // namespace
}  // namespace gyre::testing
