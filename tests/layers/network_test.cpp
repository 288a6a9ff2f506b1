#include "layers/network/network.hpp"

#include "gyre/check/check_layer.hpp"
#include "gyre/core/grad.hpp"
#include "io/safetensors.hpp"
#include "layers/fixtures.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {
namespace {

using Words = std::vector<std::string>;

const Words vocabulary{"the", "cat", "sat"};
const Signature text{.inputs = {{.name = "input", .labels = vocabulary}},
                     .targets = {{.name = "target", .labels = vocabulary}}};
const Signature series{.inputs = {{.name = "input", .shape = {2}}},
                       .targets = {{.name = "target", .shape = {1}, .offset = {10}, .scale = {2}}}};

/// Reads the config as the trainer does, but builds nothing.
struct Configured {
  explicit Configured(const std::string& json, const Registry& registry = builtin_registry())
      : options(Json::parse(json), "net.json"), config(options, registry) {
    options.finish();
    config.check();
  }

  Network build(const Signature& signature, const NetworkSettings& settings = {}) {
    graph = Graph();
    return config.build(graph, signature, settings);
  }
  Tensor variable(const std::string& name) const { return graph.find_variable(name).value().value(); }

  Options options;
  NetworkConfig config;
  Graph graph;
};

std::string with_model(const std::string& layers, const std::string& loss = "\"mse\"", const std::string& more = "") {
  return "{\"model\": [" + layers + "], \"loss\": " + loss + more + "}";
}

std::vector<Expr> inputs_of(const Network& network) {
  std::vector<Expr> inputs;
  for (const Placeholder& input : network.inputs) inputs.push_back(input.value);
  return inputs;
}

/// The code blocks of a page in one language.
TEST(Network, SizesComeFromTheData) {
  Configured model(
      with_model(R"({"type": "embedding", "size": 4}, {"type": "lstm", "name": "rnn", "size": 5, "frozen": true},
                                 {"type": "dense", "size": 2}, "dense")",
                 R"("cross_entropy")"));
  EXPECT_EQ(model.config.takes_labels("target"), true);
  for (int build = 0; build < 2; ++build) {
    const Network network = model.build(text, {.carry_state = true});
    EXPECT_EQ(names_of(network.parameters),
              (Words{"embedding.weight", "rnn.weight_ih_l0", "rnn.weight_hh_l0", "rnn.bias_ih_l0", "rnn.bias_hh_l0",
                     "dense.weight", "dense.bias", "dense_2.weight", "dense_2.bias"}));
    EXPECT_EQ(network.layers[0].trainable, 12);
    EXPECT_EQ(network.layers[1].trainable, 0);
    EXPECT_EQ(network.layers[1].not_trainable, 220);
    EXPECT_EQ(network.layers[3].output_shape, "[steps, batch, 3]");
    EXPECT_TRUE(network.causal);
    EXPECT_EQ(model.graph.get_updates("training").size(), 2U);
    EXPECT_EQ(model.graph.get_updates("test").size(), 2U);
  }
  EXPECT_EQ(model.options.filled().at("model").items()[3].at("size"), Json(3));
  EXPECT_EQ(Configured(model.options.filled().dump()).build(text).parameters.size(), 9U);
}

TEST(Network, LossesAreOnScaledValuesAndPredictionsInTheDatasUnits) {
  const std::string zero = R"(, "initializer": "constant", "bias_initializer": {"type": "constant", "value": 1})";
  const std::vector<Tensor> batch{Tensor::of<float>({1, 1, 2}, {3, 4}), Tensor::of<float>({1, 1, 1}, {14})};
  Configured skipping(with_model(R"("dense", {"type": "skip", "channels": [1]})", R"("mse")", zero));
  const Network first = skipping.build(series);
  expect_values(inputs_of(first), {first.loss.train(), first.heads[0].prediction}, batch,
                {9.0, doubles({1, 1, 1}, {20})});

  Configured normal(with_model(R"({"type": "chain", "layers": ["tanh", "dense"]})", R"("gaussian")", zero));
  const Network second = normal.build(series);
  expect_values(inputs_of(second), {second.heads[0].prediction, second.heads[0].point_prediction}, batch,
                {doubles({1, 1, 2}, {12, 2 * std::exp(0.5)}), doubles({1, 1, 1}, {12})});

  Configured quantiles(with_model(R"("dense")", R"("quantile")", zero));
  const Network third = quantiles.build(series);
  quantiles.graph.find_variable("dense.bias")->set(Tensor::of<float>({-1, 0, 1}));
  expect_values(inputs_of(third), {third.heads[0].prediction, third.heads[0].point_prediction}, batch,
                {doubles({1, 1, 3}, {8, 10, 12}), doubles({1, 1, 1}, {10})});
}

TEST(Network, TheManualsGraphSharesALayerAndWeighsItsHeads) {
  Configured model(blocks_of("docs/layers.md", "json")[0]);
  const Network network =
      model.build({.inputs = {{.name = "left", .shape = {1}}, {.name = "right", .steps = "other", .shape = {1}}},
                   .targets = {{.name = "kind", .steps = "", .labels = vocabulary},
                               {.name = "amount", .steps = "", .shape = {2}}}});
  EXPECT_EQ(network.parameters.size(), 8U);
  EXPECT_EQ(network.heads[1].name, "amount");
  EXPECT_FALSE(network.heads[1].per_step);
  EXPECT_EQ(model.config.takes_labels("amount"), false);
  const std::vector<Tensor> losses =
      compile(inputs_of(network),
              {network.loss.train(), network.heads[0].loss.mean().train(), network.heads[1].loss.mean().train()})(
          Tensor::of<float>({2, 1, 1}, {1, 2}), Tensor::of<float>({1, 1, 1}, {3}), Tensor::of<int>({2}),
          Tensor::of<float>({1, 2}, {4, 5}));
  EXPECT_NEAR(losses[0].item<double>(), losses[1].item<double>() + 0.5 * losses[2].item<double>(), 1e-6);
}

TEST(Network, ATiedWeightIsOneParameterWithBothGradients) {
  Configured model(with_model(R"({"type": "embedding", "size": 1, "initializer": {"type": "constant", "value": 2}},
                                 {"type": "dense", "name": "head", "tie": "embedding", "bias": false})",
                              R"("cross_entropy")"));
  const Network network = model.build(text);
  ASSERT_EQ(network.parameters.size(), 1U);
  EXPECT_EQ(network.ties.at(0).alias, "head.weight");
  const Tensor token = Tensor::of<int>({1, 1}, {1});
  expect_values(inputs_of(network), {grad(network.heads[0].output.train(), network.ties[0].variable)}, {token, token},
                {doubles({3, 1}, {2, 8, 2})});
}

TEST(Network, TheNearestInitializerWins) {
  Configured model(with_model(blocks_of("docs/layers.md", "json")[1] + R"(, {"type": "block", "layers": [
      {"type": "dense", "size": 1}, {"type": "dense", "initializer": {"type": "constant", "value": 3}}],
      "initializer": {"type": "constant", "value": 2}})",
                              R"("mse")", R"(, "initializer": {"type": "constant", "value": 1})"));
  model.build(series);
  EXPECT_TRUE(close(model.variable("rnn.weight_ih_l0"), Tensor::full(float32, {100, 2}, 1)));
  EXPECT_TRUE(close(model.variable("rnn.weight_hh_l0"), init::identity()({100, 100}, 0)));
  EXPECT_TRUE(close(model.variable("rnn.bias_hh_l0"), Tensor::zeros(float32, {100})));
  EXPECT_TRUE(close(model.variable("block.dense.weight"), Tensor::full(float32, {1, 100}, 2)));
  EXPECT_TRUE(close(model.variable("block.dense_2.weight"), doubles({1, 1}, {3})));
}

TEST(Network, KnowsWhetherItIsCausal) {
  const std::vector<std::pair<std::string, bool>> cases{
      {R"({"type": "conv1d", "size": 2, "kernel": 2, "padding": "causal"}, "batch_norm")", true},
      {R"({"type": "conv1d", "size": 2, "kernel": 3})", false},
      {R"({"type": "gru", "size": 2, "bidirectional": true})", false},
      {R"({"type": "block", "layers": ["attention"]})", false},
      {R"({"type": "gru", "size": 2, "output": "last"}, "tanh", {"type": "block", "inputs": ["tanh", "input"], "layers": [
          {"type": "add", "inputs": ["input", "input_2"]}]})",
       false}};
  for (const auto& [layers, causal] : cases) {
    Configured model(with_model(layers + R"(, "dense")"));
    EXPECT_EQ(model.build(series, {.carry_state_if_causal = true}).causal, causal) << layers;
    if (!causal)
      expect_error([&] { model.build(series, {.carry_state = true}); }, {"net.json: model[", "must be causal"});
  }
}

TEST(Network, FaultsOfTheConfigAreFoundWithoutData) {
  const std::vector<std::pair<std::string, Words>> cases{
      {with_model(R"({"type": "lstm", "units": 3})"), {"net.json: model[0].units", "\"size\""}},
      {with_model(R"({"type": "chain", "layers": [{"type": "gru", "size": 0}]})"), {"model[0].layers[0].size"}},
      {with_model(R"("dense", {"type": "dense", "size": 1})"), {"model[0].size", "only a last dense"}},
      {with_model(R"({"type": "relu", "frozen": true})"), {"model[0].frozen"}},
      {with_model(R"({"type": "dense", "recurrent_initializer": "identity"})"), {"model[0].recurrent_initializer"}},
      {with_model(R"({"type": "tanh", "name": "a"}, {"type": "dense", "name": "a"})"), {"model[1].name", "shared"}},
      {with_model(R"({"type": "lstm", "size": 1000000000})"), {"model[0].size", "at most 65536"}},
      {with_model(R"({"type": "conv1d", "size": 1, "kernel": 9, "dilation": 1000000})"), {"model[0].dilation"}},
      {with_model(R"({"type": "dense", "name": "a.b"})"), {"dots"}},
      {with_model(R"({"type": "tanh", "name": "first"}, {"type": "dense", "inputs": "frist"})"),
       {"model[1].inputs", "\"first\""}},
      {with_model(R"({"type": "tanh", "inputs": "dense"}, "dense")"), {"model[0].inputs", "no earlier layer"}},
      {with_model(R"("tanh", {"type": "dense", "inputs": "input"})"), {"model[0]", "nothing uses"}},
      {with_model(R"("tanh", {"type": "dense", "tie": "table"})"), {"model[1].tie"}},
      {with_model(R"("dense")", R"({"type": "mse", "output": "dens"})"), {"loss.output", "\"dense\""}},
      {with_model(R"("dense")", R"({"type": "mse", "weight": 0})"), {"above zero"}},
      {with_model(R"("dense", "softmax")", R"("cross_entropy")"), {"model[1]", "takes logits"}},
      {with_model(R"({"type": "dense", "activation": "sigmoid"})", R"("binary_cross_entropy")"), {"takes logits"}},
      {with_model(R"j({"type": "cell", "size": 2, "step": ["h = tanh(y)"]})j"), {"model[0].step[0]", "column 10"}},
  };
  for (const auto& item : cases) expect_error([&] { const Configured model(item.first); }, item.second);
}

TEST(Network, FaultsAgainstTheDataNameTheirLayer) {
  const auto expect_fault = [](const std::string& json, const Signature& signature, const Words& words) {
    expect_error([&] { Configured(json).build(signature); }, words);
    EXPECT_THROW(Configured(json).build(signature), InputError);
  };
  const std::string classify = R"("cross_entropy")";
  expect_fault(with_model(R"({"type": "lstm", "size": 2}, "dense")", classify), text, {"model[0]", "embedding"});
  expect_fault(with_model(R"({"type": "one_hot", "classes": 2})", classify), text, {"model[0].classes", "has 3"});
  expect_fault(with_model(R"({"type": "embedding", "size": 2}, "dense")"), series, {"model[0]", "not numbers"});
  expect_fault(with_model(R"("one_hot")"), text, {"loss", "use cross_entropy"});
  expect_fault(with_model(R"("one_hot", "dense")", R"("binary_cross_entropy")"), text, {"two labels"});
  expect_fault(with_model(R"("dense")", R"("binary_cross_entropy")"), series, {"\"scale\""});
  expect_fault(with_model(R"("dense")", classify), series, {"use mse"});
  expect_fault(with_model(R"({"type": "dense", "size": 4})"), series, {"width 4", "calls for 1"});
  expect_fault(with_model(R"("pool", "dense")"), series, {"one value per sequence"});
  expect_fault(with_model(R"({"type": "dense", "inputs": "load"})"), series, {"model[0].inputs", "\"load\""});
  expect_fault(with_model(R"("dense")", R"({"type": "mse", "target": "traget"})"), series,
               {"loss.target", "\"target\""});
  expect_fault(with_model(R"({"type": "layer_norm", "initializer": "he"}, "dense")"), series, {"model[0].initializer"});
  expect_fault(with_model(R"("dense")", R"("mse")", R"(, "recurrent_initializer": "he")"), series,
               {"recurrent_initializer"});
  Signature wider = series;
  wider.inputs.push_back({.name = "site", .steps = "", .shape = {1}});
  expect_fault(with_model(R"("dense")"), wider, {"no layer takes the input \"site\""});
}

TEST(Network, ALayerStartsFromAFile) {
  const Scratch scratch;
  write_safetensors(
      scratch.path("old.safetensors"),
      {.tensors = {{"old.bias.bias", doubles({2}, {3, 4})}, {"old.norm.num_batches_tracked", 1}, {"rest", 1.0}}});
  const auto config = [](const std::string& more) {
    return with_model(R"({"type": "block", "layers": ["bias"], "init": "old.safetensors")" + more + R"(}, "dense")");
  };
  const NetworkSettings settings{.preload = true, .folder = scratch.folder()};
  for (const char* more : {R"(, "name": "old")", R"(, "init_layer": "old")"}) {
    Configured model(config(more));
    EXPECT_TRUE(close(model.build(series, settings).parameters[0].variable.value(), doubles({2}, {3, 4})));
  }
  expect_error([&] { Configured(config("")).build(series, settings); },
               {"model[0].init", "old.safetensors", "init_layer"});
}

TEST(Network, AnEmbeddingStartsFromWordVectors) {
  const Scratch scratch;
  Configured model(
      with_model(R"({"type": "embedding", "size": 2, "vectors": "v.txt", "initializer": "constant"}, "dense")",
                 R"("cross_entropy")"));
  const auto table = [&](const std::string& file) {
    scratch.write("v.txt", file);
    return model.build(text, {.preload = true, .folder = scratch.folder()}).parameters[0].variable.value();
  };
  for (const char* file : {"sat 1 2\ndog 0 0\nthe -3 4e0\n", "3 2\nsat 1 2 \nthe end 9 9\nthe -3 +4",
                           "\xEF\xBB\xBFsat\t1\t2\r\n\r\nthe\t-3\t4\r\nthe\t9\t9\r\n"}) {
    EXPECT_TRUE(close(table(file), doubles({3, 2}, {-3, 4, 0, 0, 1, 2}))) << file;
  }
  expect_error([&] { table("sat 1 2\nthe 1 2 3\n"); }, {"model[0].vectors", "v.txt:2", "2 numbers"});
  expect_error([&] { table("sat 1,5 2\n"); }, {"v.txt:1", "\"1,5\""});
  expect_error([&] { table("dog 1 2\n"); }, {"none of the data's 3 words"});
}

class Quartic : public Loss {
  Expr compute(const Expr& output, const Expr& target) const override { return square(square(output - target)); }
};

class Threes : public InitializerType {
  Tensor operator()(const Sizes& shape, std::uint64_t /*seed*/) const override {
    return Tensor::full(float32, shape, 3);
  }
};

TEST(Registry, UsersTypesReachAConfig) {
  Registry registry;
  registry.add<Quartic>("quartic");
  registry.add<Threes>("threes");
  Configured model(with_model(R"({"type": "dense", "bias": false, "initializer": "threes"})", R"("quartic")"),
                   registry);
  const Network network = model.build(series);
  expect_values(inputs_of(network), {network.loss.test()},
                {Tensor::of<float>({1, 1, 2}, {1, 0}), Tensor::of<float>({1, 1, 1}, {12})}, {16.0});
  expect_error([&] { registry.add<Quartic>("quartic"); }, {"already exists"});
  expect_error([&] { registry.add<Quartic>("My Loss"); }, {"lower-case"});
}

TEST(Registry, APluginsCellsAreValidatedAndPassTheCheck) {
  Registry registry;
  const std::string plugin = from_environment("GYRE_EXAMPLE_PLUGIN");
  registry.load_plugin(plugin);
  for (const char* type : {"minimal_gated", "oscillator"}) {
    EXPECT_NO_THROW(
        check_layer([&] { return make_from<Layer>({{"type", type}, {"size", 3}, {"layers", 2}}, registry); }));
  }
  expect_error([&] { Configured(with_model(R"({"type": "oscillator", "size": 2, "dt": -1})"), registry); },
               {"model[0].dt"});
  expect_error([&] { Configured(with_model(R"({"type": "oscillator", "size": 2, "dtt": 1})"), registry); }, {"\"dt\""});
  expect_error([&] { registry.load_plugin(plugin); }, {plugin, "already exists"});
  expect_error([&] { registry.load_plugin("libm.so.6"); }, {"cannot load the plugin ./libm.so.6"});
}

TEST(Tutorial, ItsCodeIsTheExamplesAndItsTwoCellsAgree) {
  std::string example;
  for (const char* file : {"CMakeLists.txt", "minimal_gated.hpp", "oscillator.hpp", "gated_delta.hpp", "plugin.cpp",
                           "main.cpp", "check.cpp"}) {
    example += source_file(std::string("examples/custom_layer/") + file);
  }
  for (const char* language : {"cpp", "cmake"}) {
    for (const std::string& block : blocks_of("docs/custom-layers.md", language)) {
      EXPECT_NE(example.find(block), std::string::npos) << block;
    }
  }

  Registry registry;
  registry.load_plugin(from_environment("GYRE_EXAMPLE_PLUGIN"));
  const auto loss_with = [&](const std::string& cell) {
    Configured model(with_model(cell + R"(, "dense")"), registry);
    const Network network = model.build(series);
    return compile(inputs_of(network), {network.loss.train()})(Tensor::of<float>({2, 1, 2}, {1, 2, 3, 4}),
                                                               Tensor::of<float>({2, 1, 1}, {5, 6}))[0];
  };
  EXPECT_TRUE(close(loss_with(blocks_of("docs/custom-layers.md", "json")[0]),
                    loss_with(R"({"type": "minimal_gated", "name": "rnn", "size": 64})"), 1e-6));
}

}  // namespace
}  // namespace gyre::testing
