// The layers of the zoo against other implementations, whose values make_zoo_fixtures.py wrote.
#include "gyre/layers/zoo.hpp"

#include <numbers>
#include <set>

#include "gyre/core/grad.hpp"
#include "gyre/core/layer_values.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

void expect_like_original(const Json& item, const std::vector<int>& lengths) {
  Bench bench;
  const Expr given_lengths = bench.input(Tensor::of(lengths), {"batch"});
  std::vector<NeuralVariable> inputs;
  std::map<std::string, Expr> sources;
  for (const Json& input : item.at("inputs").items()) {
    const NeuralVariable x = bench.sequence(stored(input, float32)).with_lengths(given_lengths);
    sources["input " + std::to_string(inputs.size())] = x.train();
    inputs.push_back(x);
  }
  const std::unique_ptr<Layer> layer = make_from<Layer>(item.at("layer"));
  const Expr output = clear_padding((*layer)(inputs)).train();

  std::map<std::string, Tensor> weights;
  for (const std::string& name : item.at("weights").keys())
    weights[name] = stored(item.at("weights").at(name), float32);
  if (!weights.empty()) layer->load(weights);
  for (const Parameter& parameter : layer->parameters()) {
    if (parameter.trainable)
      sources[parameter.variable.name().substr(layer->name().size() + 1)] = parameter.variable.stored();
  }

  const Json& gradients = item.at("gradients");
  ASSERT_EQ(sources.size(), gradients.keys().size());
  std::vector<Tensor> expected{stored(item.at("output"), float32)};
  std::vector<Expr> in_order;
  for (const std::string& name : gradients.keys()) {
    in_order.push_back(sources.at(name));
    expected.push_back(stored(gradients.at(name), float32));
  }
  const Expr flat = reshape(output, {-1});
  std::vector<Expr> results = grad(sum(flat * cos(bench.graph.iota(float32, flat.shape(0)))), in_order);
  results.insert(results.begin(), output);
  bench.expect(results, expected, 1e-4);
}

TEST(Zoo, LayersTakeTheOriginalsWeightsAndGiveTheirOutputsAndGradients) {
  const Json values = Json::parse(source_file("tests/layers/zoo_values.json"));
  std::set<std::string> types;
  for (const Json& item : values.at("layers").items()) {
    SCOPED_TRACE(item.at("layer").dump());
    types.insert(item.at("layer").at("type").as_string());
    EXPECT_NO_THROW(expect_like_original(item, values.at("lengths").as<std::vector<int>>()));
  }
  EXPECT_EQ(types, (std::set<std::string>{"mamba", "mamba2", "mlstm", "gated_delta", "rwkv7", "rg_lru", "lru", "cfc",
                                          "lif", "conv_lstm", "rms_norm", "multiply", "conv1d", "block"}));
}

// The fixtures are too small for the compiler to split a row into groups, or to recompute states for the gradient.
TEST(Zoo, LargeStatesOnLongRowsAgreeWithTheReference) {
  for (const char* config :
       {R"({"type": "mamba", "size": 40})",
        R"({"type": "mamba2", "size": 64, "heads": 4, "groups": 2, "state_size": 32})",
        R"({"type": "mlstm", "size": 64, "heads": 2})", R"({"type": "gated_delta", "size": 64, "heads": 2})",
        R"({"type": "rwkv7", "size": 64, "heads": 2})", R"({"type": "rg_lru", "size": 64, "heads": 2})"}) {
    SCOPED_TRACE(config);
    Bench bench;
    std::mt19937 random(1);
    const NeuralVariable x = bench.sequence(random_tensor(random, float32, {70, 3, 8}), {37, 70, 1});
    const std::unique_ptr<Layer> layer = layer_from(config);
    layer->set_initializers({.weights = init::uniform(-0.3, 0.3)});
    const Expr output = clear_padding((*layer)(x)).train();
    std::vector<Expr> sources{x.train()};
    for (const Parameter& parameter : layer->parameters()) sources.push_back(parameter.variable.stored());
    std::vector<Expr> results = grad(sum(sin(output + 1)), sources);
    results.push_back(output);
    for (Expr& result : results) result = result / max(abs(result));

    const std::vector<Tensor> expected = bench.run(results);
    const std::vector<Tensor> actual =
        compile(bench.inputs, results, {.device = tested_device(), .threads = 2}).call(bench.arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      EXPECT_FALSE(std::isnan(expected[i].to_vector<double>()[0])) << "result " << i << " is all zeros";
      EXPECT_TRUE(close(actual[i], expected[i], 1e-4)) << "result " << i;
    }
  }
}

/// The first values of a layer's parameters, for an input of width 3.
class Started {
 public:
  explicit Started(const std::string& config) : layer_(layer_from(config)) {
    (*layer_)(bench_.sequence(Tensor::zeros(float64, {1, 1, 3})));
  }
  std::vector<double> operator[](const std::string& name) const {
    return bench_.variable("layer." + name).to_vector<double>();
  }

 private:
  Bench bench_;
  std::unique_ptr<Layer> layer_;
};

TEST(Zoo, DecaysStartAsThePapersSay) {
  const Started mamba(R"({"type": "mamba", "size": 64, "state_size": 3})");
  EXPECT_NEAR(std::exp(mamba["A_log"][5]), 3, 1e-9);
  const std::vector<double> biases = mamba["dt_proj.bias"];
  EXPECT_NEAR(std::log1p(std::exp(std::ranges::min(biases))), 0.0012, 0.0002);
  EXPECT_NEAR(std::log1p(std::exp(std::ranges::max(biases))), 0.09, 0.01);

  const Started lru(R"({"type": "lru", "size": 50, "min_radius": 0.4, "max_radius": 0.8, "max_phase": 0.3})");
  for (std::size_t i = 0; i < 50; ++i) {
    const double radius = std::exp(-std::exp(lru["nu_log"][i]));
    EXPECT_NEAR(radius, 0.6, 0.2);
    EXPECT_NEAR(std::exp(lru["gamma_log"][i]), std::sqrt(1 - radius * radius), 1e-9);
    EXPECT_LE(std::exp(lru["theta_log"][i]), 0.3);
  }
}

TEST(Zoo, HeadsHaveAtMost64UnitsByDefault) {
  EXPECT_EQ(Started(R"({"type": "mamba2", "size": 96})")["D"].size(), 3U);
  EXPECT_EQ(Started(R"({"type": "gated_delta", "size": 100})")["A_log"].size(), 2U);
  EXPECT_EQ(
      Started(R"({"type": "gated_delta", "size": 10, "heads": 3, "key_size": 2, "value_size": 2})")["A_log"].size(),
      3U);
}

TEST(Zoo, FaultsNameTheOptionOrTheRemedy) {
  for (const auto& [config, words] : std::map<std::string, std::string>{
           {R"({"type": "mlstm", "size": 6, "heads": 4})", "heads: it must divide the 6 units"},
           {R"({"type": "mamba2", "size": 6, "heads": 4, "groups": 3})", "groups: it must divide the 4 heads"},
           {R"({"type": "lru", "size": 2, "max_radius": 0.5})", "min_radius: it must be below"},
           {R"({"type": "cfc", "size": 2, "backbone": [], "activation": "relu"})", "no backbone"},
           {R"({"type": "lif", "size": 2, "per_unit": true})", "nothing is trained"},
           {R"({"type": "conv_lstm", "size": 2})", "put a reshape layer"},
           {R"({"type": "conv1d", "size": 3, "kernel": 2, "groups": 2})", "groups: it must divide the size"},
           {R"({"type": "conv1d", "size": 2, "kernel": 2, "groups": 2})", "the input's 3 channels"}}) {
    expect_error([text = config] { const Started started(text); }, {words});
  }
}

TEST(Zoo, TheRatePenaltyIsTheMeanOfTheRealStepsSpikes) {
  Bench bench;
  zoo::LIF neuron({{"size", 1}, {"beta", 0}, {"reset", "none"}, {"bias", false}, {"rate_penalty", 3}});
  neuron.set_initializers({.weights = init::constant(1)});
  neuron(bench.sequence(doubles({3, 2, 1}, {2, 0, 0, 5, 1, 5}), {3, 1}));
  const Expr penalty = total_penalty(bench.graph);
  // One of four real steps fires. The surrogate's slope is 1 / (1 + pi^2 (x - 1)^2).
  const double slopes = 2 / (1 + std::numbers::pi * std::numbers::pi) + 1;
  bench.expect({penalty, grad(penalty, *bench.graph.find_variable("layer.fc.weight"))},
               {0.75, doubles({1, 1}, {0.75 * slopes})});
}

TEST(Zoo, AStepAtATimeGivesWhatARunDoes) {
  Bench bench;
  std::mt19937 random(1);
  const NeuralVariable x = bench.sequence(random_tensor(random, float32, {5, 2, 3}));
  zoo::Mamba mamba({{"size", 4}, {"layers", 2}});
  zoo::RWKV7 rwkv({{"size", 4}, {"layers", 2}});
  for (RecurrentLayer* layer : std::initializer_list<RecurrentLayer*>{&mamba, &rwkv}) {
    const Tensor whole = bench.value(layer->run(x).last.test());
    RecurrentLayer::Advanced advanced{.position = layer->start(x)};
    for (int step = 0; step < 5; ++step) advanced = layer->advance(x[step], advanced.position);
    EXPECT_TRUE(close(bench.value(advanced.output.test()), whole));
  }
}

}  // namespace
}  // namespace gyre::testing

namespace program_with_a_mamba {

class Mamba {};
class RMSNorm {};

}  // namespace program_with_a_mamba

namespace program_that_uses_both {

using namespace gyre;
using namespace program_with_a_mamba;
static_assert(std::is_empty_v<Mamba> && std::is_empty_v<RMSNorm>, "the zoo's names are not Gyre's own");

}  // namespace program_that_uses_both
