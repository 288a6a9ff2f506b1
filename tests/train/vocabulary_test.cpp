// Large vocabularies: sparse gradients, the lazy update and the sampled softmax.
#include <cmath>

#include "gyre/gyre.hpp"
#include "layers/losses/sampled_softmax.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

/// "table.json" looks up 400 of 3,000 rows, which fill more than one block of the optimizer.
class LargeTable : public Workspace {
 protected:
  LargeTable() {
    std::mt19937 random(4);
    std::string lines;
    for (int example = 0; example < 40; ++example) {
      std::vector<std::int64_t> tokens(random() % 20 + 1);
      for (std::int64_t& token : tokens) token = static_cast<std::int64_t>(random() % 400);
      lines += Json{{"input", tokens}, {"target", 0.01 * static_cast<double>(tokens[0]) + 0.005}}.dump() + '\n';
    }
    write("table.jsonl", lines);
    write("table.json", R"({
      "data": {"type": "jsonl", "train": "table.jsonl", "categories": ["input"], "batch_size": 8},
      "model": [{"type": "embedding", "name": "embed", "size": 24, "classes": 3000, "padding_index": 0},
                {"type": "gru", "size": 3, "output": "last"}, {"type": "dense", "name": "head"}],
      "loss": "mse", "train": {"epochs": 2}})");
  }

  /// The weights and the optimizer's state, by the dense step, which an average calls for.
  Weights trained_densely(Overrides settings) const {
    settings.emplace_back("train.average=uniform");
    train("table.json", "dense", settings, ExistingRun::overwrite);
    Weights weights = checkpoint_of("dense");
    std::erase_if(weights, [](const auto& entry) { return entry.first.starts_with("average/"); });
    return weights;
  }

  std::string profile_of(const Overrides& settings, int threads) const {
    Cluster alone;
    const TrainJob job{.config = {path("table.json"), settings},
                       .out = path("profiled"),
                       .existing = ExistingRun::overwrite,
                       .hardware = {.threads = threads},
                       .profile = true};
    return run_train_job(job, registry_with_readers(), alone, {}).profile;
  }
};

TEST_F(LargeTable, TheSparseStepGivesTheDenseStepsWeightsAndState) {
  const std::vector<Overrides> cases{
      {R"(train.optimizer={"type": "adam", "learning_rate": 0.01, "epsilon": 1e-4})", "train.clip_norm=0.1"},
      {R"(train.optimizer={"type": "adamw", "amsgrad": true, "weight_decay": 1, "epsilon": 1e-4})"},
      {R"(train.optimizer={"type": "sgd", "learning_rate": 0.1})", "train.clip_norm=0.5", "train.clip_value=0.01"},
      {R"(train.optimizer={"type": "sgd", "learning_rate": 0.1, "momentum": 0.9})", "train.accumulate=2",
       "train.clip_norm=0.1"},
      {R"(train.optimizer={"type": "adagrad", "initial_accumulator": 0.1})",
       R"(train.groups=[{"parameters": ["embed"], "learning_rate": 0.5}])"},
      {R"(train.optimizer={"type": "rmsprop", "centered": true, "momentum": 0.5, "epsilon": 1e-2})"},
      {"train.optimizer=adadelta", R"(train.groups=[{"parameters": ["gru", "head"], "frozen": true}])",
       "train.accumulate=3"},
      {R"(train.optimizer={"type": "adamw", "learning_rate": 0.01, "weight_decay": 1, "epsilon": 1e-4})",
       "train.lazy_update=true", "train.accumulate=2"}};
  for (const Overrides& settings : cases) {
    train("table.json", "sparse", settings, ExistingRun::overwrite);
    EXPECT_TRUE(same_weights(checkpoint_of("sparse"), trained_densely(settings), 2e-6)) << settings[0];
  }
}

TEST_F(LargeTable, NoGradientHasTheShapeOfTheTable) {
  constexpr const char* dense_gradient = "scatter_add float32[3000, 24]";
  EXPECT_NE(profile_of({"train.average=uniform"}, 1).find(dense_gradient), std::string::npos);
  EXPECT_EQ(profile_of({"train.clip_norm=1", "train.accumulate=2"}, 1).find(dense_gradient), std::string::npos);
  EXPECT_EQ(profile_of({"train.optimizer=adamw"}, 3).find(dense_gradient), std::string::npos);
  train("table.json", "one_thread", {"train.optimizer=adamw"});
  EXPECT_TRUE(same_weights(checkpoint_of("profiled"), checkpoint_of("one_thread"), 1e-5));
}

TEST_F(LargeTable, AResumedRunKeepsMovingTheRowsThatHaveMomentum) {
  train("table.json", "whole");
  std::int64_t steps = 0;
  train("table.json", "resumed", {}, ExistingRun::refuse,
        {.on_step = [&](const StepRecord&) { ++steps; }, .should_stop = [&] { return steps == 7; }});
  train("table.json", "resumed", {}, ExistingRun::resume);
  EXPECT_TRUE(same_weights(checkpoint_of("resumed"), checkpoint_of("whole")));
}

TEST_F(LargeTable, ALazyUpdateNeedsATable) {
  expect_error([&] { train("rows.json", "run", {"train.lazy_update=true"}); }, {"lazy_update", "embedding"});
}

TEST(SparseGradients, OneThatIsNotFiniteChangesNothing) {
  // The loss is finite, and so is each row's gradient, but not the square of one.
  Embedding table(3000, 1);
  table.set_initializers({.weights = init::constant(0)});
  struct Steep final : Loss {
    Expr compute(const Expr& output, const Expr& target) const override { return output * target; }
  };
  const ExampleTensors examples{Tensor::of<std::int32_t>({1, 2}, {1, 2}), Tensor::of<float>({1, 2, 1}, {1e30F, 1})};
  Trainer trainer(table, Steep(), make_dataset(examples, {}, {.batch_size = 1, .shuffle = false}), {.threads = 1});
  const TrainResult result = trainer.train({.optimizer = SGD{.learning_rate = 0.5}, .epochs = 1});
  EXPECT_EQ(result.history.back().skipped_steps, 1);
  EXPECT_TRUE(close(trainer.predict(examples.inputs), Tensor::of<float>({1, 2, 1}, {0, -0.5}), 0));
}

TEST(SparseGradients, TheLazyUpdateIsPyTorchsSparseAdam) {
  const Json fixture = Json::parse(read_file(GYRE_ROOT "/tests/train/fixtures/sparse_adam.json"));
  const ExampleTensors examples{Tensor::of({2, 8}, fixture.at("tokens").as<std::vector<std::int32_t>>()),
                                Tensor::of({2, 8, 2}, fixture.at("targets").as<std::vector<float>>())};
  const Tensor expected = Tensor::of({9, 1, 2}, fixture.at("table").as<std::vector<float>>());
  const auto trained = [&](std::int64_t rows, bool lazy) {
    Embedding table(rows, 2);
    table.set_initializers({.weights = init::constant(0.5)});
    Trainer trainer(table, MeanSquaredError(), make_dataset(examples, {}, {.batch_size = 2, .shuffle = false}),
                    {.threads = 1});
    trainer.train({.optimizer = Adam{.learning_rate = 0.1, .epsilon = 1e-20}, .epochs = 3, .lazy_update = lazy});
    const std::vector<float> values = table.parameters()[0].variable.value().to_vector<float>();
    return Tensor::of<float>({9, 1, 2}, {values.begin(), values.begin() + 18});
  };
  EXPECT_TRUE(close(trained(9, true), expected));
  EXPECT_TRUE(close(trained(5000, true), expected));
  EXPECT_FALSE(close(trained(5000, false), expected, 0.01));
}

TEST(SampledSoftmax, ItsEstimateOfTheOddsAgainstTheLabelIsUnbiased) {
  constexpr std::int64_t classes = 50;
  std::vector<double> logits;
  std::vector<double> counts;
  double odds = 0;
  for (int i = 0; i < classes; ++i) {
    logits.push_back(std::sin(i * i));
    counts.push_back(i % 7 == 0 ? 1000 : i % 3);
    if (i != 7) odds += std::exp(logits.back() - std::sin(7 * 7));
  }
  Graph graph;
  const Expr target = graph.input("target", int32, {1});
  const Expr output = linear(graph.full(float64, {1, 1}, 1), graph.constant(Tensor::of({classes, 1}, logits)));
  const LossValue loss = CrossEntropy(Options{{"samples", 10}})(NeuralVariable(output), target);
  const Function both = compile({target}, {loss.sum.train(), loss.sum.test()}, {.threads = 1});
  for (const bool fitted : {false, true}) {
    if (fitted) fit_class_sampling(graph, "target", counts);
    constexpr int draws = 4000;
    double total = 0;
    for (int i = 0; i < draws; ++i) total += std::expm1(both.call({Tensor::of<std::int32_t>({7})})[0].item<double>());
    EXPECT_NEAR(total / draws / odds, 1, 0.03) << fitted;
  }
  EXPECT_NEAR(both.call({Tensor::of<std::int32_t>({7})})[1].item<double>(), std::log1p(odds), 1e-12);
}

TEST(SampledSoftmax, TrainingFindsTheClassesProbabilities) {
  // With an input of zeros, the best model gives each class its share of the labels.
  constexpr std::int64_t classes = 40;
  std::vector<std::int32_t> labels;
  for (int label = 0; label < classes; ++label)
    labels.insert(labels.end(), label % 10 == 3 ? 40 : 1 + label % 4, label);
  const ExampleTensors examples{Tensor::zeros(float32, {std::ssize(labels), 1}), Tensor::of(labels)};
  Dense head(classes);
  Trainer trainer(head, CrossEntropy(Options{{"samples", 12}}), make_dataset(examples, {}, {.batch_size = 1000}),
                  {.threads = 1});
  trainer.train(
      {.optimizer = SGD{.learning_rate = 2}, .schedule = CosineSchedule{}, .epochs = 1500, .validate_every = 1500});
  const std::vector<double> predicted = trainer.predict(Tensor::zeros(float32, {1, 1})).to_vector<double>();
  double divergence = 0;
  for (int label = 0; label < classes; ++label) {
    const double share = static_cast<double>(std::ranges::count(labels, label)) / static_cast<double>(labels.size());
    divergence += share * std::log(share / predicted[label]);
  }
  // So few samples leave a little bias. Equal probabilities would diverge by 0.9.
  EXPECT_LT(divergence, 0.01);
}

using SampledText = Workspace;

TEST_F(SampledText, ScoresStayExactAndARunResumes) {
  const std::string sampled = R"(loss={"type": "cross_entropy", "samples": 6})";
  const TrainResult result = train("text.json", "sampled", {sampled});
  EXPECT_LT(result.valid.at("loss"), result.history.front().valid.at("loss"));
  const TrainResult exact = train("text.json", "exact", {"train.epochs=0", "train.init=sampled"});
  EXPECT_NEAR(result.valid.at("loss"), exact.valid.at("loss"), 1e-6);

  train("text.json", "resumed", {sampled, "train.epochs=1"});
  train("text.json", "resumed", {sampled}, ExistingRun::resume);
  EXPECT_TRUE(same_weights(checkpoint_of("resumed"), checkpoint_of("sampled")));

  expect_error([&] { train("text.json", "a", {sampled, "loss.samples=100"}); }, {"samples", "classes"});
  expect_error([&] { train("text.json", "b", {sampled, "model.head.activation=tanh"}); }, {"samples", "dense"});
  expect_error([&] { train("text.json", "c", {sampled, "loss.label_smoothing=0.1"}); }, {"label_smoothing"});
}

}  // namespace
}  // namespace gyre::testing
