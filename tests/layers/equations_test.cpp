// The language of a config's cell.

#include <regex>

#include "core/neural/layer_values.hpp"
#include "gyre/check/check_layer.hpp"
#include "gyre/core/grad.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

using Lines = std::vector<std::string>;

std::unique_ptr<Layer> cell_of(const Lines& lines, const std::string& options = R"("size": 1)") {
  Json config = Json::parse("{" + options + "}");
  config["type"] = "cell";
  config["step"] = lines;
  return make_from<Layer>(config);
}

TEST(Equations, FollowTheUsualRules) {
  const std::vector<std::pair<Lines, double>> cases{
      {{"h = 1 + 2 * x - 8 / 2 / 2"}, 5},
      {{"h = -x^2 + 2 ** -1 + 2^3^2"}, 503.5},
      {{"h=(1-x)*+.5e1 # halved"}, -10},
      {{"", "# nothing", "a = x", "a = a * a", "h = a - h\r\n"}, 9},
      {{"h = (x > 2) + (x <= 2) * 10 + select(x - 3, 100, 1000)"}, 1001},
      {{"h = clamp(x, 0, 2) + maximum(x, 4) + minimum(x, 4) + mean(concat(x, 1)) + sum(concat(x, x))"}, 17},
      {{"h = vector(\"v\", -2) * sqrt(square(x)) + log(exp(x))"}, -3},
      {{"h = 7"}, 7},
  };
  for (const auto& [lines, expected] : cases) {
    SCOPED_TRACE(lines.back());
    Bench bench;
    bench.expect({(*cell_of(lines))(bench.sequence(doubles({1, 1, 1}, {3}))).train()},
                 {doubles({1, 1, 1}, {expected})});
  }
}

TEST(Equations, FaultsPointAtLineAndColumn) {
  const std::vector<std::pair<Lines, Lines>> cases{
      {{"a = x", "h = tanh(a"}, {"step[1]", "line 2, column 11", "the line ends"}},
      {{"h = x +* 2"}, {"column 8", "found *", "\n  h = x +* 2\n         ^"}},
      {{"h = sigmod(x)"}, {"column 5", "did you mean \"sigmoid\""}},
      {{"h = a", "a = x"}, {"line 1, column 5", "earlier line"}},
      {{"h = tanh(x, h)"}, {"takes 1 argument, not 2"}},
      {{"h = dense(x, h)"}, {"dense('name', a, b)"}},
      {{"h = dense('a, x)"}, {"column 11", "never closed"}},
      {{"h = dense('a.b', x)"}, {"column 11", "letters"}},
      {{"h = dense('a', x) + vector('a')"}, {"column 28", "already names a dense"}},
      {{"h = 'a' + x"}, {"column 5", "expected a value"}},
      {{"h = dropout(x, h)"}, {"column 16", "plain number"}},
      {{"h = dropout(x, 1)"}, {"below 1"}},
      {{"c = x", "h = x"}, {"line 1", "nothing uses", "\"state\""}},
      {{"a = x"}, {"no line sets the state \"h\""}},
      {{"h = 1e99"}, {"float32"}},
      {{"h = 2 x"}, {"column 7", "operator"}},
      {{"h = x \u00d7 2"}, {"column 7", "ASCII"}},
      {{"h = " + std::string(100000, '(')}, {"nested more than 64"}},
      {{"h = " + std::string(100000, '-')}, {"nested more than 64"}},
      {Lines(20000, "h = h"), {"at most 10000 terms"}},
  };
  for (const auto& item : cases) expect_error([&] { cell_of(item.first); }, item.second);

  Bench bench;
  const NeuralVariable x = bench.sequence(doubles({1, 1, 3}, {1, 2, 3}));
  expect_error([&] { (*cell_of({"h = x"}))(x); }, {"line 1, column 1", "width 3", "dense"});
  expect_error([&] { (*cell_of({"h = sum(x + concat(h, h))"}))(x); }, {"line 1, column 11"});
}

/// One step of one row.
NeuralVariable one_to_four(Bench& bench) { return bench.sequence(doubles({1, 1, 4}, {1, 2, 3, 4})); }

TEST(Equations, WorkOnVectorsAndMatrices) {
  const double root = std::sqrt(5 + 1e-6);
  const std::vector<std::pair<std::string, std::vector<double>>> cases{
      {"concat(x[:1], x[-1:], x[1:size], x[size - 1:-2])", {1, 4, 2, 2}},
      {"[size, input_size, heads, head_size, 7 // 2, 1 / size]", {2, 4, 1, 2, 3, 0.5}},
      {"a @ S", {15, 20}},
      {"S @ a", {11, 22}},
      {"a @ transpose(S)", {11, 22}},
      {"2 * a @ b + 1", {23}},
      {"a @ (S @ outer(b, a))", {125, 250}},
      {"concat(a @ [[1, 0, 2], [0, 1, 3]], [[1, 10], [2, 0]] @ a)", {1, 2, 8, 21, 2}},
      {"concat(a @ ([[0, 1], [0, 0]] @ S), a @ (S @ [[0, 1], [0, 0]]))", {6, 8, 0, 15}},
      {"concat([1, 1] @ (row(a) * S), [1, 1] @ (column(a) * S), [1, 1] @ (x[1:2] * S))", {9, 24, 15, 20, 18, 24}},
      {"concat(a @ sum(S), a @ mean(S), a @ S[1:], a @ concat(S, column(b)))", {35, 17.5, 20, 15, 20, 11}},
      {"[1, 0] @ softmax(log(S))", {3.0 / 7, 4.0 / 7}},
      {"concat(normalize(a), rms_norm('n', a, init=[1, 2]))", {1 / root, 2 / root, 0.632454, 2.529817}},
      {"concat(log_sigmoid(log(a)), surrogate(a > 1, a))", {std::log(0.5), std::log(2.0 / 3), 0, 1}},
      {"a @ matrix_exp([[0, 100], [-100, 0]])", {std::cos(100) - 2 * std::sin(100), std::sin(100) + 2 * std::cos(100)}},
      {"concat(range(3), dense('d', a, b, size=1, init=row(range(4)), bias_init=-1))", {0, 1, 2, 19}},
      {"layer_norm('n', a, init=2, bias_init=range(2))", {-1.99996, 2.99996}},
  };
  for (const auto& [value, expected] : cases) {
    SCOPED_TRACE(value);
    Bench bench;
    const auto layer = cell_of({"a = x[:2]", "b = x[2:]", "S = outer(a, b)", "return " + value},
                               R"("size": 2, "state": {"S": [2, 2]})");
    bench.expect({(*layer)(one_to_four(bench)).train()[0][0]}, {Tensor::of(expected)});
  }
}

TEST(Equations, WorkOnEachHead) {
  const std::vector<std::pair<std::string, std::vector<double>>> cases{
      {"v @ S", {5, 10, 75, 100}},
      {"x[:2] * v + split_heads([10, 20])", {11, 14, 23, 28}},
      {"x[:2] @ S", {5, 10, 33, 44}},
      {"[1, 0] @ (sum(v) * S)", {3, 6, 63, 84}},
      {"[1, 0] @ (x[1:2] * S)", {2, 4, 18, 24}},
      {"outer(x[2:], v) @ [0, 1]", {6, 8, 12, 16}},
      {"[1, 0] @ (outer(x[:2], x[:2]) @ S)", {5, 10, 33, 44}},
      {"concat(v[1:], x[:1], split_heads(range(2)))", {2, 1, 0, 4, 1, 1}},
      {"v @ matrix('m', 2, 1, init=column([1, 10]))", {21, 43}},
      {"dense('d', v, x[:1], init=1, bias_init=[0, 1])", {4, 5, 8, 9}},
  };
  for (const auto& [value, expected] : cases) {
    SCOPED_TRACE(value);
    Bench bench;
    const auto layer = cell_of({"v = split_heads(x)", "S = outer(v, v)", "return join_heads(" + value + ")"},
                               R"("size": 4, "heads": 2, "state": {"S": ["heads", "head_size", "input_size // 2"]})");
    bench.expect({(*layer)(one_to_four(bench)).train()[0][0]}, {Tensor::of(expected)});
  }
}

TEST(Equations, EachHeadHasItsOwnWeights) {
  Bench bench;
  const auto layer =
      cell_of({"h = linear('u', split_heads(x), h)"}, R"("size": 4, "heads": 2, "state": {"h": ["heads", 2]})");
  layer->set_initializers({.weights = init::constant(7), .recurrent_weights = init::identity()});
  const NeuralVariable y = (*layer)(one_to_four(bench));
  EXPECT_TRUE(
      close(bench.variable("layer.u.weight"), doubles({2, 2, 4}, {7, 7, 1, 0, 7, 7, 0, 1, 7, 7, 1, 0, 7, 7, 0, 1})));
  layer->load({{"u.weight", doubles({2, 2, 4}, {1, 0, 0, 0, 1, 1, 0, 0, 0, 10, 0, 0, -1, 0, 0, 0})}});
  bench.expect({y.train()}, {doubles({1, 1, 4}, {1, 3, 40, -3})});
}

TEST(Equations, PreviousStartsAtZeroWhateverTheStatesDo) {
  Bench bench;
  const NeuralVariable x = bench.sequence(doubles({4, 2, 1}, {1, 5, 2, 6, 3, missing, 4, missing}), {4, 2});
  const Lines lines{"h = previous(x) + 10 * previous(x, 3) + 100 * previous(previous(2 * x))"};
  const auto learned = cell_of(lines, R"("size": 1, "initial_state": "learned", "output": "states", "zoneout": [0])");
  bench.expect({(*learned)(x).train(), (*cell_of(lines, R"("size": 1, "reverse": true)"))(x).train()},
               {doubles({4, 2, 1}, {0, 0, 1, 5, 202, 0, 413, 0}), doubles({4, 2, 1}, {642, 6, 803, 0, 4, 0, 0, 0})});
  EXPECT_EQ(names_of(learned->parameters()), Lines{"layer.initial_h"});
}

TEST(Equations, ACellsOwnNamesKeepTheirMeaning) {
  Bench bench;
  const auto layer = cell_of({"row = x + 1", "heads = 2 * row", "return = heads + 1", "penalty = return",
                              "true = penalty", "previous = true", "input_size = previous", "size = size + input_size"},
                             R"("size": 1, "state": "size")");
  bench.expect({(*layer)(bench.sequence(doubles({2, 1, 1}, {3, 0}))).train()}, {doubles({2, 1, 1}, {9, 12})});
}

TEST(Equations, ParametersStartAsTheyAreTold) {
  Bench bench;
  const auto layer = cell_of({"n = 2 * size", "a = vector('a', size=n, init=uniform(1, 2) - uniform(1, 2))",
                              "R = matrix('r', size, n, init=0.5 * orthogonal(), frozen=true)",
                              "h = R @ (a + vector('b', size=n, init=3 * a)) + matrix('m', size, size) @ h"},
                             R"("size": 2, "layers": 2)");
  layer->set_initializers({.weights = init::constant(7)});
  (*layer)(one_to_four(bench));
  for (const std::string suffix : {"_l0", "_l1"}) {
    const Expr a = bench.graph.constant(bench.variable("layer.a" + suffix));
    const Expr r = bench.graph.constant(bench.variable("layer.r" + suffix));
    bench.expect({3 * a, linear(r, r), min(abs(a)) > 0},
                 {bench.variable("layer.b" + suffix), doubles({2, 2}, {0.25, 0, 0, 0.25}), true});
    EXPECT_TRUE(close(bench.variable("layer.m" + suffix), Tensor::full(float64, {2, 2}, 7)));
  }
  EXPECT_FALSE(close(bench.variable("layer.a_l0"), bench.variable("layer.a_l1")));
  for (const Parameter& parameter : layer->parameters())
    EXPECT_EQ(parameter.trainable, !parameter.variable.name().starts_with("layer.r"));
}

TEST(Equations, ValuesCanBeShownAndPenalised) {
  Bench bench;
  const auto layer =
      cell_of({"two = 2", "k = x", "k = two * k", "h = h + k", "penalty h", "penalty vector('w', 3) ^ 2"});
  layer->set_name("rnn");
  (*layer)(bench.sequence(doubles({2, 2, 1}, {1, 5, 2, missing}), {2, 1}));
  std::map<std::string, Expr> shown;
  for (const NamedValue& value : named_values(bench.graph, bench.graph.size("batch"))) shown[value.name] = value.value;
  EXPECT_EQ(shown.size(), 3U);
  bench.expect({shown.at("rnn.k"), shown.at("rnn.h"), total_penalty(bench.graph)},
               {doubles({2, 2, 1}, {2, 10, 4, 0}), doubles({2, 2, 1}, {2, 10, 6, 0}), 6.0 + 9});
}

TEST(Equations, APenaltySeesRecurrentDropout) {
  Bench bench;
  const auto layer =
      cell_of({"h = h + linear('u', h, init=0.1)", "penalty h"}, R"("size": 20, "recurrent_dropout": 0.5)");
  const NeuralVariable y = (*layer)({one_to_four(bench), bench.vector(doubles({1, 20}, std::vector(20, 1.0)))});
  for (int draw = 0; draw < 5; ++draw) {
    const std::vector<Tensor> both = bench.run({mean(y.train()), total_penalty(bench.graph)});
    EXPECT_TRUE(close(both[0], both[1]));
  }
}

TEST(Equations, FaultsOfShapesGiveTheirPlaceShapesAndRemedy) {
  const std::vector<std::pair<Lines, Lines>> cases{
      {{"S = S * x", "return x"}, {"line 1, column 7", "a matrix [2, 3]", "width 4", "row(v)", "column(v)"}},
      {{"S = S + outer(x[:3], x[:2])", "return x"}, {"column 7", "[2, 3]", "[3, 2]", "order"}},
      {{"S = S", "return S @ x[:2]"}, {"line 2, column 10", "[2, 3]", "width 2", "swap"}},
      {{"S = S", "return S"}, {"line 2, column 1", "one vector", "v @ S"}},
      {{"S = S", "return split_heads(x)"}, {"each of 2 heads", "join_heads"}},
      {{"S = S", "return split_heads(x) * x"}, {"column 23", "width 2 for each", "width 4", "split_heads"}},
      {{"S = S", "return split_heads(x[:3])"}, {"width 3", "2 equal parts"}},
      {{"S = S", "return join_heads(x)"}, {"column 19", "leave join_heads out"}},
      {{"S = x", "return x"}, {"line 1, column 1", "[2, 3]", "width 4", "outer"}},
      {{"S = S", "return dense('a', S)"}, {"column 19", "takes vectors", "v @ S"}},
      {{"S = S", "return x[2:9]"}, {"column 9", "[2:9]", "[0:4]"}},
      {{"S = S", "return x[2]"}, {"column 11", "a[0:1]"}},
      {{"S = S", "return dense('a', x, size=size / 3)"}, {"column 32", "whole number", "//"}},
      {{"S = S", "return dense('a', x, size=x)"}, {"column 27", "expected a number"}},
      {{"S = S", "return dense('a', x, size=0 / 0)"}, {"whole number"}},
      {{"S = S", "return dense('a', x, siz=2)"}, {"column 22", "did you mean \"size\""}},
      {{"S = S", "return dense('a', size=2, x)"}, {"column 27", "before"}},
      {{"S = S", "return dense('a', x, size=2, size=2)"}, {"twice"}},
      {{"S = S", "return dense('a', x, size=2) + dense('a', x, size=1)"}, {"column 32", "used twice"}},
      {{"S = S", "return vector('a') + vector('a', init=1)"}, {"column 29", "first used"}},
      {{"S = S", "return vector('a', 1, init=1)"}, {"leave one out"}},
      {{"S = S", "return vector('a', init=x)"}, {"column 25", "cannot start from an input"}},
      {{"S = S", "return vector('a', init=vector('b'))"}, {"column 25", "earlier line"}},
      {{"S = S", "return vector('a', init=log(uniform(-1, 0)))"}, {"line 2, column 25", "not finite"}},
      {{"S = S", "return vector('a', init=orthogonal())"}, {"starts a matrix"}},
      {{"S = matrix('a', 2, 3, init=range(3))", "return x"}, {"column 28", "[2, 3]", "width 3", "row(v)"}},
      {{"S = uniform(0, 1)", "return x"}, {"column 5", "init=uniform(low, high)"}},
      {{"S = matrix_exp(S)", "return x"}, {"numbers and sizes alone"}},
      {{"S = [[1, 2], [3]]", "return x"}, {"column 14", "one width"}},
      {{"S = S", "return [x]"}, {"concat"}},
      {{"S = S", "return x", "S = S"}, {"line 3", "after return"}},
      {{"S = S"}, {"is a matrix", "return q @ S"}},
      {{"S = S", "penalty 1", "return x"}, {"line 2", "constant"}},
      {{"S = S", "penalty = S", "return x"}, {"write penalty without ="}},
      {{"S = S", "return previous(x, 0)"}, {"column 20", "from 1 to 256"}},
      {{"S = S", "return previous(x, 200) + previous(-x, 200)"}, {"at most 256"}},
      {{"S = S", "return dense('a', x, size=2^25)"}, {"to 16777216"}},
      {{"S = outer(range(2^13), range(2^13))", "return x"}, {"column 5", "2^24 elements"}},
      {{"S = S", "T = outer(range(300), dense('a', x, size=300))", "return range(300) @ (T @ T)"}, {"2^24 products"}},
      {{"S = S", "return range(2^24) + 1 + 1 + 1 + 1"}, {"2^26 elements"}},
  };
  for (const auto& item : cases) {
    Bench bench;
    const char* options = R"("size": 4, "heads": 2, "state": {"S": ["head_size", 3]})";
    expect_error([&] { (*cell_of(item.first, options))(one_to_four(bench)); }, item.second);
  }
}

TEST(Equations, FaultsOfOptionsNameThem) {
  const std::vector<std::pair<std::string, Lines>> cases{
      {R"("state": {"h": "sise"})", {"state.h", "did you mean \"size\""}},
      {R"("state": {"h": [2, 2, 2]})", {"state.h", "one or two sizes"}},
      {R"("state": {"h": ["size / 3"]})", {"state.h[0]", "column 6", "whole number"}},
      {R"j("state": {"h": "vector('a')"})j", {"part of a size"}},
      {R"("state": {"h": 4, "S": [5000, 5000]})", {"state.S[1]", "2^24"}},
      {R"("state": {"h": [true]})", {"state.h[0]", "formula"}},
      {R"("state": [1])", {"list of names"}},
      {R"("state": ["h", "x"])", {"\"x\"", "listed once"}},
      {R"("heads": 3)", {"heads", "divide"}},
      {R"("heads": 2)", {"heads", "split_heads"}},
      {R"("arguments": ["x", "dt"])", {"no line uses \"dt\""}},
      {R"("arguments": [])", {"from 1 to 64"}},
  };
  for (const auto& item : cases) {
    Bench bench;
    const Lines lines = item.first.find("\"S\"") != std::string::npos ? Lines{"S = S", "h = x"} : Lines{"h = x"};
    expect_error([&] { (*cell_of(lines, R"("size": 4, )" + item.first))(one_to_four(bench)); }, item.second);
  }
}

TEST(Equations, TheManualsCellAndOneOfEveryKindOfValuePassTheChecks) {
  Json manual = Json::parse(blocks_of("docs/equations.md", "json").at(0));
  manual.erase("name");
  manual["size"] = 2;
  check_layer([&] { return make_from<Layer>(manual); }, {.device = tested_device()});

  const Lines lines{"k = normalize(split_heads(dense('k', x + previous(x, 2), site)))",
                    "n = tanh(dense('n', k, n) + batch_norm('b', dropout(k, 0.2)))",
                    "S = exp(-abs(dt)) * S @ transpose(outer(k, n)) + previous(outer(k, rms_norm('r', n)))",
                    "last = 0.5 * last + x * vector('v', size=input_size)",
                    "return concat(join_heads(S @ k + n), last[:1])"};
  for (const std::string options :
       {R"("layers": 2, "initial_state": "learned")", R"("output": "states", "zoneout": 0.2)",
        R"("bidirectional": true, "output": "last")"}) {
    const auto make = [&] {
      return cell_of(lines, options + R"(, "size": 4, "heads": 2, "arguments": ["x", "dt", "site"],
          "state": {"S": ["heads", 2, 2], "n": ["heads", "head_size"], "last": "input_size"})");
    };
    EXPECT_NO_THROW(check_layer(make, {.inputs = {{}, {.shape = {1}}, {.per_step = false}}, .device = tested_device()}))
        << options;
  }
  check_layer([] { return cell_of({"return x - previous(x)"}, R"("size": 1, "state": [])"); });
  check_layer([] { return cell_of({"return tanh(dense('a', x))"}, R"("size": 1, "state": [])"); });
}

/// Swaps, drops and repeats the words of the gallery's cells. Each result is refused with its place, or runs.
TEST(Equations, MutatedCellsAreRefusedOrRun) {
  const char* rounds = std::getenv("GYRE_MUTATIONS");
  std::vector<Json> cells;
  for (const std::string& block : blocks_of("docs/gallery.md", "json")) cells.push_back(Json::parse(block));
  const Lines pieces{"(",      ")",        "[",     "]",         ":",        ",",         "@",           "=",
                     "0",      "-1",       "1e30",  "0.5",       "x",        "h",         "S",           "size",
                     "heads",  "row(x)",   "[1:]",  "[[1]]",     "return ",  "penalty ",  ", init=x",    ", size=3",
                     "'a'",    "range(3)", "sum",   "outer",     "previous", "transpose", "split_heads", "join_heads",
                     "concat", "column",   "dense", "batch_norm"};
  const std::regex word(R"([\w.]+|'\w+'|\S)");
  std::mt19937 random(1);
  int ran = 0;
  for (int round = 0; round < (rounds != nullptr ? std::stoi(rounds) : 300); ++round) {
    Json cell = cells[random() % cells.size()];
    cell["size"] = 4;
    std::vector<Json>& lines = cell["step"].items();
    for (unsigned edits = 1 + random() % 2; edits > 0; --edits) {
      Json& changed = lines[random() % lines.size()];
      const std::string line = changed.as_string();
      const std::vector<std::smatch> words(std::sregex_iterator(line.begin(), line.end(), word),
                                           std::sregex_iterator{});
      const std::smatch& at = words[random() % words.size()];
      const std::string put =
          random() % 3 == 0 ? words[random() % words.size()].str() : pieces[random() % pieces.size()];
      changed =
          line.substr(0, at.position()) + put + line.substr(at.position() + (random() % 4 == 0 ? 0 : at.length()));
    }
    Bench bench;
    const Json* arguments = cell.find("arguments");
    const std::vector inputs(arguments != nullptr ? arguments->items().size() : 1,
                             bench.sequence(Tensor::full(float32, {2, 3, 4}, 0.5), {2, 1, 0}));
    Expr output;
    try {
      output = (*make_from<Layer>(cell))(inputs).train();
    } catch (const InputError&) {
      continue;
    }
    SCOPED_TRACE(cell.dump());
    ++ran;
    const std::vector<Expr> results{output, grad(sum(output) + sum(inputs[0].train()), inputs[0].train())};
    const std::vector<Tensor> expected = bench.run(results);
    const std::vector<Tensor> actual = compile(bench.inputs, results).call(bench.arguments);
    if (std::ranges::all_of(expected[0].values<float>(), [](float x) { return std::abs(x) < 100; })) {
      EXPECT_TRUE(close(actual[0], expected[0], 1e-3));
    }
  }
  EXPECT_GT(ran, 5);
}

}  // namespace
}  // namespace gyre::testing
