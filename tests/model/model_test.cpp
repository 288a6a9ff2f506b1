#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "core/ops/convolution.hpp"
#include "exchange/weights.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/inference.hpp"
#include "io/safetensors.hpp"
#include "model/allocations.hpp"
#include "model/compile_model.hpp"
#include "support/backends.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {
namespace {

SavedModel start_model(Signature signature) {
  SavedModel model{.graph = std::make_shared<Graph>(), .config = {{"seed", 3}}, .signature = std::move(signature)};
  model.inputs = make_placeholders(*model.graph, model.signature);
  return model;
}

/// h' = 0.5 h + x + 1, on an input that is scaled from (raw - 10) / 2.
SavedModel leaky_sum() {
  SavedModel model =
      start_model({.inputs = {{.name = "input", .ragged = true, .shape = {1}, .offset = {10}, .scale = {2}}},
                   .targets = {{.name = "target", .ragged = true, .shape = {1}}}});
  Graph& graph = *model.graph;
  const Variable weight = graph.variable("rnn.weight", Tensor::of<float>({1, 1}, {0.5}));
  const Variable state = graph.carried_state("rnn.h", float32, {graph.size("batch"), 1});
  const Expr lengths = model.inputs[1].value;
  const auto [last, all] =
      scan([&](const Expr& h, const Expr& x) { return linear(h, weight.stored()) + x + 1; }, state.stored(),
           model.signature.inputs[0].scaled(model.inputs[0].value), {.name = "leaky", .lengths = lengths});
  model.outputs = {{.name = "output", .value = all, .lengths = lengths, .target = "target"}};
  model.measures = {{"loss", sum(square(all - model.inputs[2].value))}};
  model.state = {{state, last}};
  model.weights = {weight};
  model.aliases = {{"head.weight", "rnn.weight"}};
  model.causal = true;
  return model;
}

/// Row i of `table` has the probabilities of the token after token i.
SavedModel bigrams(const std::string& unit, const std::vector<std::string>& labels, const std::vector<float>& table) {
  SavedModel model = start_model({.inputs = {{.name = "input", .labels = labels}}, .text_unit = unit});
  model.weights = {model.graph->variable("table", Tensor::of({std::ssize(labels), std::ssize(labels)}, table))};
  model.outputs = {{.name = "output", .value = gather(model.weights[0].stored(), model.inputs[0].value)}};
  model.causal = true;
  return model;
}

class Models : public ::testing::Test {
 protected:
  Model reloaded(const SavedModel& model) const {
    save_model(path, model);
    return Model::load(scratch.folder());
  }

  static float step(Stream& stream, float input) {
    float output = 0;
    stream.step({&input, 1}, {&output, 1});
    return output;
  }

  Scratch scratch;
  std::string path = scratch.path("model.safetensors");
};

TEST_F(Models, PredictsInRawUnitsFromTheInitialState) {
  save_model(path, leaky_sum());
  const Model model = Model::from_bytes(std::as_bytes(std::span<const char>(read_file(path))));
  EXPECT_EQ(model.config().dump(), R"({"seed": 3})");
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_TRUE(
        close(model.predict(Tensor::of<float>({3, 1, 1}, {12, 14, 16})), Tensor::of<float>({3, 1, 1}, {2, 4, 6})));
  }
  const auto ragged =
      model.predict({{"input", Tensor::of<float>({2, 2, 1}, {12, 14, 14, 1e6})}, {"lengths", Tensor::of<int>({2, 1})}});
  EXPECT_TRUE(close(ragged.at("output"), Tensor::of<float>({2, 2, 1}, {2, 3, 4, 0})));
  EXPECT_TRUE(close(ragged.at("output_lengths"), Tensor::of<int>({2, 1})));
  expect_error([&] { model.predict(std::map<std::string, Tensor>{{"inptu", Tensor()}}); }, {"did you mean \"input\""});
  expect_error([&] { model.predict(Tensor::zeros(float32, {2, 1, 3})); }, {"input"});
  expect_error([&] { model.generate(); }, {"text"});
}

TEST_F(Models, ALoadedModelEvaluatesWithCarriedStateAndSavesTheSameBytes) {
  save_model(path, leaky_sum());
  const SavedModel model = load_model(path);
  const Function loss = compile({model.inputs[0].value, model.inputs[1].value, model.inputs[2].value},
                                {model.measures.at(0).value}, {.updates = model.state});
  const std::vector<Tensor> batch = {Tensor::full(float32, {1, 1, 1}, 12), Tensor::of<int>({1}),
                                     Tensor::zeros(float32, {1, 1, 1})};
  EXPECT_EQ(loss.call(batch)[0].item<float>(), 4);
  EXPECT_EQ(loss.call(batch)[0].item<float>(), 9);
  save_model(scratch.path("again"), model);
  const std::string bytes = scratch.read("again");
  save_model(scratch.path("again"), load_model(scratch.path("again")));
  EXPECT_TRUE(scratch.read("again") == bytes);
  EXPECT_NE(bytes.find("leaky"), std::string::npos);
}

TEST_F(Models, AnyGraphSurvivesTheFile) {
  SavedModel saved = start_model({.inputs = {{.name = "input", .shape = {2}}}});
  Graph& graph = *saved.graph;
  const Expr x = saved.inputs[0].value;
  const auto body = [](const Expr& carry, const Expr& row) {
    const Expr grown =
        while_loop([](const Expr& v) { return max(v) < 8; }, [](const Expr& v) { return v * 2; }, abs(row) + 1);
    const auto forward = [](const std::vector<Expr>& in) { return std::vector{tanh(in[0])}; };
    const auto gradient = [](const std::vector<Expr>&, const std::vector<Expr>&, const std::vector<Expr>& g) {
      return g;
    };
    return custom_gradient({carry + grown / 10}, forward, gradient)[0];
  };
  const Expr backwards = scan(body, zeros_like(x[0]), x, {.reverse = true}).outputs;
  const Expr odd_constants = graph.constant(Tensor::of<float>({-std::numeric_limits<float>::infinity(), 1e-42F}));
  const Expr half = slice(maximum(backwards, odd_constants), 0, 0, (graph.size("steps") + 1) / 2);
  const Expr signed_zero = 1 / graph.constant(-0.0F) < 0;
  saved.outputs = {{.name = "half", .value = select(signed_zero, half, 0)},
                   {.name = "best", .value = argmax(x, 0), .per_step = false}};
  const Model model = reloaded(saved);

  std::mt19937 random(1);
  const Tensor input = random_tensor(random, float32, {5, 3, 2});
  const std::vector<Tensor> expected =
      compile({x}, {half, saved.outputs[1].value}, {.device = Device::reference()})(input);
  const auto actual = model.predict(std::map<std::string, Tensor>{{"input", input}});
  EXPECT_TRUE(close(actual.at("half"), expected[0]));
  EXPECT_TRUE(close(actual.at("best"), expected[1]));
  EXPECT_EQ(read_file(path).find("custom_gradient"), std::string::npos);
  expect_error([&] { model.stream(); }, {"step by step"});
}

TEST_F(Models, WhatCannotBeLoadedIsNotSaved) {
  SavedModel model = leaky_sum();
  model.weights.clear();
  expect_error([&] { save_model(path, model); }, {"rnn.weight", "neither a weight nor carried state"});
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(Models, AGraphMayNotAskForEndlessTimeOrMemory) {
  SavedModel saved = start_model({.inputs = {{.name = "input", .shape = {1}}}});
  const Expr x = saved.inputs[0].value;
  saved.outputs = {{.name = "output", .value = x + sum(saved.graph->iota(float32, 1'000'000'000'000))}};
  expect_error([&] { save_model(path, saved); }, {"2^32 elements"});

  const auto often = [&](const Expr& start, const std::function<Expr(const Expr&)>& body) {
    return foldl([&](const Expr& v, const Expr&) { return body(v); }, start, saved.graph->iota(float32, 10'000));
  };
  saved.outputs[0].value = often(x, [&](const Expr& v) { return often(v, [](const Expr& w) { return tanh(w); }); });
  expect_error([&] { save_model(path, saved); }, {"16777216 steps"});

  saved.outputs[0].value = while_loop([](const Expr& v) { return max(v) < 8; }, [](const Expr& v) { return v + v; }, x);
  const Model model = reloaded(saved);
  EXPECT_EQ(model.predict(Tensor::full(float32, {1, 1, 1}, 1)).item<float>(), 8);
  expect_error([&] { model.predict(Tensor::zeros(float32, {1, 1, 1})); }, {"never ends"});
}

TEST_F(Models, FaultyFilesAreRefused) {
  save_model(path, leaky_sum());
  const TensorFile good = read_safetensors(path);
  const std::vector<std::array<std::string, 4>> edits = {
      {"gyre_model_version", "1", "3", "use a newer Gyre"},
      {"graph", "\"matmul\"", "\"system\"", "the op \"system\""},
      {"graph", "\"operands\": [", "\"operands\": [9999", "used before it is made"},
      {"graph", "\"matmul\"", "\"tanh\"", "operands"},
      {"graph", "\"matmul\"", "\"parameter\"", "no part of the format"},
      {"graph", "rnn.weight", "rnn.other", "neither a weight"},
      {"signature", "\"shape\": [1]", "\"shape\": [2]", "2 columns, not 1"},
      {"signature", "null", R"({"controls": ["gain"], "control_ranges": [[0]]})", "for each control"},
      {"signature", "null", R"({"sample_rate": 0})", "from 1 to 1000000"},
      {"signature", "null", R"({"delays": [4611686018427387904]})", "delays"},
      {"config", "{", R"({"loss": [], )", "a loss for each output"},
      {"roles", "\"per_step\"", R"("decoding": "decoder", "per_step")", "cannot have the decoding"},
      {"roles", "\"value\": 0", "\"value\": 77", "no result 77"}};
  for (const auto& [key, from, to, problem] : edits) {
    TensorFile file = good;
    file.metadata[key].replace(file.metadata[key].find(from), from.size(), to);
    write_safetensors(path, file);
    expect_error([&] { Model::load(path); }, {path, problem});
  }
}

TEST_F(Models, TheExportHasTheWeightsAloneUnderAllTheirNames) {
  export_safetensors(leaky_sum(), path);
  const TensorFile file = read_safetensors(path);
  EXPECT_EQ(file.tensors.size(), 2);
  for (const char* name : {"rnn.weight", "head.weight"}) EXPECT_EQ(file.tensors.at(name).item<float>(), 0.5);
  expect_error([&] { Model::load(path); }, {"weights but no model", "train.init"});
}

TEST_F(Models, AStreamsStateIsSavedRestoredAndReset) {
  Stream stream = reloaded(leaky_sum()).stream();
  EXPECT_EQ(step(stream, 12), 2);
  const std::vector<std::byte> saved = stream.save();
  EXPECT_EQ(step(stream, 14), 4);
  EXPECT_EQ(step(stream, 16), 6);
  stream.restore(saved);
  EXPECT_EQ(step(stream, 14), 4);
  stream.reset();
  EXPECT_EQ(step(stream, 14), 3);
  expect_error([&] { stream.step({}, {}); }, {"takes 1 numbers"});
  expect_error([&] { stream.restore({}); }, {"4 bytes, not 0"});
}

TEST_F(Models, StreamsShareAModelAcrossThreads) {
  const Model model = reloaded(leaky_sum());
  std::vector<float> last(4);
  {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < last.size(); ++i) {
      threads.emplace_back([&, i] {
        Stream stream = model.stream();
        for (int t = 0; t < 500; ++t) last[i] = step(stream, 10 + 2 * static_cast<float>(i));
      });
    }
  }
  EXPECT_TRUE(close(Tensor::of(last), Tensor::of<float>({2, 4, 6, 8})));
}

TEST_F(Models, AStepAllocatesNothing) {
  const std::int64_t at_start = allocations();
  Stream stream = reloaded(leaky_sum()).stream();
  const std::vector<std::byte> saved = stream.save();
  const std::int64_t before = allocations();
  for (int t = 0; t < 3; ++t) step(stream, 12);
  stream.reset();
  stream.restore(saved);
  step(stream, 12);
  EXPECT_EQ(allocations(), before);
  EXPECT_GT(before, at_start);
}

TEST_F(Models, NorDoesTheStepOfAFlatProgram) {
  SavedModel model = start_model({.inputs = {{.name = "input", .shape = {1}}}});
  Graph& graph = *model.graph;
  const Dim batch = graph.size("batch");
  const Variable state = graph.carried_state("frames", float32, {batch, 24});
  model.weights = {graph.variable("weight", Tensor::full(float32, {2, 2, 3}, 0.125))};
  const auto update = [&](const Expr& frames, const Expr& x) {
    Expr y = reshape(frames + x, {batch, 2, 12});
    for (int i = 0; i < 4; ++i) y = convolution(y, model.weights[0].stored(), {{1, 1, 1, 1}});
    return reshape(y, {batch, 24});
  };
  const auto [last, all] = scan(update, state.stored(), model.inputs[0].value);
  model.outputs = {{.name = "output", .value = max(all, {2}, true)}};
  model.state = {{state, last}};
  model.causal = true;
  ASSERT_TRUE(compile_step(model, 2).schedule().starts_with("flat"));

  Stream stream = reloaded(model).stream();
  const std::int64_t before = allocations();
  const float first = step(stream, 256);
  const float second = step(stream, 0);
  EXPECT_EQ(allocations(), before);
  // Far from the padding, each convolution multiplies by 6 / 8.
  EXPECT_EQ(first, 81);
  EXPECT_NEAR(second, 81 * 81 / 256.0, 0.5);
}

TEST_F(Models, GenerationFollowsThePromptAndJoinsWords) {
  const Model model = reloaded(bigrams("word", {"<eos>", "cats", "sleep"}, {0, 1, 0, 0, 0, 1, 1, 0, 0}));
  EXPECT_EQ(model.generate({.length = 5}), "cats sleep\ncats sleep");
  EXPECT_EQ(model.generate({.prompt = "sleep cats", .length = 3}), " sleep\ncats");
  expect_error([&] { model.generate({.prompt = "dogs"}); }, {"\"dogs\" is not in the model's vocabulary"});
  Stream stream = model.stream();
  std::vector<float> output(3);
  expect_error([&] { stream.step(std::vector<float>{3}, output); }, {"3 labels"});
}

TEST_F(Models, TemperatureReshapesTheProbabilities) {
  const Model model = reloaded(bigrams("char", {"a", "b"}, {0.25, 0.75, 0.25, 0.75}));
  for (const auto& [temperature, share] : {std::pair{1.0, 0.25}, {0.5, 0.1}, {0.0, 0.0}}) {
    EXPECT_NEAR(std::ranges::count(model.generate({.length = 4000, .temperature = temperature}), 'a') / 4000.0, share,
                0.02);
  }
  EXPECT_EQ(model.generate({.seed = 1}), model.generate({.seed = 1}));
  EXPECT_NE(model.generate({.seed = 1}), model.generate({.seed = 2}));
}

}  // namespace
}  // namespace gyre::testing
