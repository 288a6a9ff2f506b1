#include <algorithm>

#include "gyre/core/grad.hpp"
#include "gyre/core/layer_values.hpp"
#include "gyre/layers/layers.hpp"
#include "gyre/model/model.hpp"
#include "gyre/train/optimize.hpp"
#include "gyre/train/save_as_model.hpp"
#include "gyre/train/trainer.hpp"
#include "model/file/shown_graph.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

void manual_loop(const Tensor& signal, const Tensor& load, const std::string& file) {
#include "own_loop_example.inc"
}

class OwnLoop : public Workspace {
 protected:
  static std::unique_ptr<Chain> small_network() {
    auto chain = std::make_unique<Chain>("net");
    chain->add<GRU>("rnn", 3);
    chain->add<Dense>("head", 1);
    return chain;
  }

  static Weights weights_of(const Layer& layer) { return values_of(trainable_parameters(layer)); }

  std::mt19937 random{1};
  Graph graph{1};
  NeuralVariable x{graph.input("x", float32, {"time", "batch", 2})};
  Tensor inputs = random_tensor(random, float32, {4, 3, 2});
  Tensor targets = random_tensor(random, float32, {4, 3, 1});
};

TEST_F(OwnLoop, MinimizeTakesTheStepsOfTheTrainer) {
  const std::vector<ParameterGroup> groups{{.parameters = {"net.head"}, .learning_rate = 0.05}};
  const std::unique_ptr<Chain> trained = small_network();
  Trainer(*trained, MeanSquaredError(), make_dataset({inputs, targets}), {.threads = 1})
      .train({.optimizer = AdamW{.learning_rate = 0.02},
              .schedule = StepSchedule{.factor = 0.5},
              .epochs = 3,
              .clip_norm = 0.1,
              .l2 = 0.01,
              .groups = groups});

  const std::unique_ptr<Chain> own = small_network();
  const Expr y = graph.input("y", float32, {"time", "batch", 1});
  const Expr factor = graph.input("factor", float32, {});
  const Expr loss = mean(square((*own)(x).train() - y));
  const OptimizerUpdates step = minimize(loss, trainable_parameters(*own),
                                         {.optimizer = AdamW{.learning_rate = 0.02},
                                          .clip_norm = 0.1,
                                          .l2 = 0.01,
                                          .groups = groups,
                                          .learning_rate_factor = factor});
  const Function learn = compile({x.train(), y, factor}, {step.applied}, {.updates = step.updates, .threads = 1});
  for (const float scale : {1.0F, 0.5F, 0.25F}) EXPECT_TRUE(learn(inputs, targets, scale)[0].item<bool>());
  EXPECT_FALSE(learn(inputs, Tensor::full(float32, {4, 3, 1}, NAN), 1.0F)[0].item<bool>());
  EXPECT_TRUE(same_weights(weights_of(*own), weights_of(*trained), 1e-5));
}

TEST_F(OwnLoop, TwoOptimizersKeepTheirOwnState) {
  const Variable a = graph.variable("a", 1.0);
  const Variable b = graph.variable("b", 1.0);
  const OptimizeOptions adam{.optimizer = Adam{.learning_rate = 0.1}};
  const Function first = compile({}, {}, {.updates = minimize(3 * a.stored(), {a}, adam).updates});
  const Function second = compile({}, {}, {.updates = apply_gradients({graph.constant(-7.0)}, {b}, adam).updates});
  // Under a steady gradient, Adam moves by its rate, but only if it counts its own steps.
  for (int i = 0; i < 5; ++i) first();
  second();
  EXPECT_NEAR(a.value().item<double>(), 0.5, 1e-6);
  EXPECT_NEAR(b.value().item<double>(), 1.1, 1e-6);

  expect_error([&] { minimize(a.stored(), {}); }, {"no parameters"});
  expect_error([&] { minimize(a.stored(), {a, a}); }, {"listed twice"});
  expect_error([&] { minimize(x.train(), {a}); }, {"scalar"});
  expect_error([&] { minimize(a.stored(), {a}, {.optimizer = Adam{.beta1 = 1}}); }, {"beta1"});
  expect_error([&] { apply_gradients({x.train()}, {a}); }, {"the gradient of \"a\""});
}

TEST_F(OwnLoop, ItsModelPredictsStreamsAndShows) {
  for (const bool keeps_history : {false, true}) {
    Chain net(keeps_history ? "with" : "without");
    if (keeps_history) net.add<Conv1d>("conv", Options{{"size", 2}, {"kernel", 2}, {"padding", "causal"}});
    net.add<Dropout>("drop", 0.5);
    net.add<LSTM>("rnn", 3);
    if (keeps_history) net.carry_state();
    const NeuralVariable y = net(x);
    save_as_model(path("own.safetensors"), {{x}}, {{y}});

    const Tensor expected = compile({x.train()}, {y.test()})(inputs)[0];
    const Model model = Model::load(path("own.safetensors"));
    EXPECT_TRUE(close(model.predict(inputs), expected));
    Stream stream = model.stream();
    std::vector<float> output(3);
    for (std::size_t step = 0; step < 4; ++step) stream.step(inputs.values<float>().subspan(step * 6, 2), output);
    EXPECT_NEAR(output[2], expected.values<float>()[3 * 9 + 2], 1e-5);
    const SavedModel loaded = load_model(path("own.safetensors"));
    EXPECT_EQ(std::ranges::count(shown_from_json(loaded), net.name() + ".rnn", &NamedValue::name), 1);
  }
}

TEST_F(OwnLoop, ItsModelTakesTokensLengthsAndSeveralInputs) {
  const Expr lengths = graph.input("n", int64, {"batch"});
  const NeuralVariable tokens = NeuralVariable(graph.input("word", int32, {"time", "batch"})).with_lengths(lengths);
  const NeuralVariable start(graph.input("start", float32, {"batch", 2}));
  Embedding embed(Options{{"size", 2}, {"classes", 2}});
  GRU rnn(Options{{"size", 2}, {"output", "last"}});
  const NeuralVariable last = rnn({embed(tokens), start});
  const std::string file = path("own.safetensors");
  save_as_model(file, {{tokens, {"a", "b"}}, {start}}, {{softmax(last), "kind", {"no", "yes"}}, {last, "state"}});

  const Tensor words = Tensor::of<int>({2, 2}, {0, 1, 1, 0});
  const Tensor first = random_tensor(random, float32, {2, 2});
  const Tensor expected = compile({tokens.train(), lengths, start.train()}, {last.test()})(
      words, Tensor::of<std::int64_t>({2, 1}), first)[0];
  const Model model = Model::load(file);
  EXPECT_TRUE(close(
      model.predict({{"word", words}, {"lengths", Tensor::of<int>({2, 1})}, {"start", first}}).at("state"), expected));
  EXPECT_EQ(model.signature().find(model.outputs()[0].target)->labels[1], "yes");

  expect_error([&] { save_as_model(file, {{tokens, {"a", "b"}}}, {{last}}); }, {"need the input \"start\""});
  expect_error([&] { save_as_model(file, {{tokens}, {start}}, {{last}}); }, {"\"word\"", "labels"});
  expect_error([&] { save_as_model(file, {{2 * x}}, {{x}}); }, {"Graph::input"});
  expect_error([&] { save_as_model(file, {{x}}, {{sum(x)}}); }, {"[batch, ...]"});
  expect_error([&] { save_as_model(file, {{x}}, {{NeuralVariable(dropout(x, 0.5).train())}}); }, {"random"});
}

TEST_F(OwnLoop, ATrainerTakesSeveralInputsAndTargets) {
  // A line through both inputs at each step, and the sign of the one that has no steps.
  const Tensor steps = random_tensor(random, float32, {3, 40, 1});
  const Tensor level = random_tensor(random, float32, {40, 1});
  std::vector<float> line;
  std::vector<int> signs;
  for (std::size_t i = 0; i < 120; ++i) line.push_back(2 * steps.values<float>()[i] - level.values<float>()[i % 40]);
  for (const float value : level.values<float>()) signs.push_back(value > 0 ? 1 : 0);
  const NamedExamples examples{.inputs = {{"signal", steps}, {"level", level}},
                               .targets = {{"line", Tensor::of<float>({3, 40, 1}, line)}, {"sign", Tensor::of(signs)}},
                               .lengths = Tensor::full(int32, {40}, 3)};
  Concatenate both;
  Dense per_step(1);
  Chain per_example;
  per_example.add<Pool>("pool", Options{{"mode", "last"}});
  per_example.add<Dense>("logits", 2);
  Trainer trainer(both, {{per_step, MeanSquaredError()}, {per_example, CrossEntropy(), 0.5}},
                  make_dataset(examples, examples), {.threads = 1});
  const TrainResult result = trainer.train({.optimizer = Adam{.learning_rate = 0.1}, .epochs = 80});
  EXPECT_LT(result.valid.at("line.mse"), 1e-3);
  EXPECT_GE(result.valid.at("sign.accuracy"), 0.95);
  const Scores scores = trainer.evaluate(examples);
  EXPECT_NEAR(scores.at("loss"), scores.at("line.mse") + 0.5 * std::log(scores.at("sign.perplexity")), 1e-5);
  EXPECT_EQ(trainer.output("sign").dim(), 2);

  const std::map<std::string, Tensor> predicted = trainer.predict({{"level", level}, {"signal", steps}});
  EXPECT_TRUE(close(predicted.at("line"), examples.targets[0].second, 0.1));
  trainer.save(path("two.safetensors"));
  EXPECT_TRUE(close(Model::load(path("two.safetensors")).predict({{"signal", steps}, {"level", level}}).at("sign"),
                    predicted.at("sign")));

  expect_error([&] { trainer.predict({{"signal", steps}}); }, {"\"level\" is missing"});
  expect_error([&] { trainer.predict({{"signal", steps}, {"levl", level}}); }, {"did you mean \"level\""});
  expect_error([&] { trainer.predict(steps); }, {"by name"});
  expect_error([&] { make_dataset({{{"a", steps}, {"b", inputs}}, {{"y", level}}}); }, {"inputs \"b\" for 3"});
  Dense alone(1);
  expect_error([&] { Trainer(alone, MeanSquaredError(), make_dataset(examples)); }, {"2 targets", "TargetHead"});
}

TEST_F(OwnLoop, TheManualsExamplesLearn) {
  const Tensor signal = random_tensor(random, float32, {3, 32, 1});
  const Tensor site = random_tensor(random, float32, {32, 1});
  const Tensor& load = signal;
  std::vector<int> signs;
  for (const float value : site.values<float>()) signs.push_back(value > 0 ? 1 : 0);
  const Tensor kind = Tensor::of(signs);
  {
#include "heads_example.inc"
    EXPECT_GE(accuracy, 0.9);
    EXPECT_EQ(forecast.shape(), load.shape());
  }
  const std::string file = path("own.safetensors");
  manual_loop(signal, load, file);
  EXPECT_TRUE(close(Model::load(file).predict(signal), load, 0.1));
}

}  // namespace
}  // namespace gyre::testing
