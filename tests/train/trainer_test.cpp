#include "gyre/train/trainer.hpp"

#include <numbers>

#include "gyre/core/armadillo.hpp"
#include "gyre/layers/layers.hpp"
#include "train/evaluation/metrics.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

TEST(Metrics, OfLabels) {
  Tally tally({.labels = {"a", "b", "c", "unseen"}});
  tally.add_labels(std::vector{0, 0, 1}, std::vector{0, 1, 1});
  tally.add_labels(std::vector{0, 3, 0}, std::vector{0, -1, 2});
  EXPECT_DOUBLE_EQ(tally.accuracy(), 3.0 / 5);
  EXPECT_DOUBLE_EQ(tally.macro_f1(), (4.0 / 6 + 2.0 / 3 + 0) / 3);
  tally.add_nll(6 * std::numbers::ln2, 2);
  EXPECT_DOUBLE_EQ(tally.perplexity(), 8);
  EXPECT_DOUBLE_EQ(tally.bits_per_character(), 3);
}

TEST(Metrics, OfNumbers) {
  Tally tally({.shape = {2}, .scale = {1, 2}});
  tally.add_numbers(std::vector<float>{2, 10, 2, 99, 3, 18}, std::vector<float>{1, 10, 2, NAN, 3, 20});
  EXPECT_DOUBLE_EQ(tally.mse(), 5.0 / 5);
  EXPECT_DOUBLE_EQ(tally.mae(), 3.0 / 5);
  EXPECT_DOUBLE_EQ(tally.scaled_mse(), 2.0 / 5);
  EXPECT_DOUBLE_EQ(tally.r2(), (1 - 1.0 / 2 + 1 - 4.0 / 50) / 2);
  tally.add_numbers(std::vector<float>{0, 0}, std::vector<float>{7, NAN});
  EXPECT_DOUBLE_EQ(tally.rmse(), 3);
}

class FromCpp : public Workspace {
 protected:
  FromCpp() { arma::arma_rng::set_seed(1); }
};

TEST_F(FromCpp, AMatrixGivesTheLeastSquaresSolution) {
  const arma::mat x(40, 3, arma::fill::randn);
  const arma::mat y = x * arma::vec{1, -2, 0.5} + 0.1 * arma::randn(40);
  Dense line(1);
  Trainer trainer(line, MeanSquaredError(), make_dataset({to_tensor(x), to_tensor(y)}, {}, {.batch_size = 40}),
                  {.threads = 1});
  trainer.train({.optimizer = SGD{.learning_rate = 0.2}, .epochs = 50});
  trainer.train({.optimizer = SGD{.learning_rate = 0.1, .momentum = 0.5}, .epochs = 50});

  const arma::mat design = arma::join_rows(x, arma::ones(40));
  const arma::mat fitted = design * arma::solve(design, y);
  EXPECT_TRUE(close(trainer.predict(to_tensor(x)), to_tensor(fitted), 1e-4));
  EXPECT_NEAR(trainer.evaluate({to_tensor(x), to_tensor(y)}).at("mse"), arma::accu(arma::square(fitted - y)) / 40,
              1e-6);
}

/// The class is the sign of the sum of a sequence's real steps. The padding is NaN.
ExampleTensors sign_examples(arma::uword count) {
  arma::fcube x(count, 1, 5, arma::fill::randn);
  const arma::Col<int> lengths = arma::randi<arma::Col<int>>(count, arma::distr_param(1, 5));
  arma::Col<int> labels(count);
  for (arma::uword i = 0; i < count; ++i) {
    float total = 0;
    for (int step = 0; step < 5; ++step) {
      if (step < lengths[i]) total += x(i, 0, step);
      if (step >= lengths[i]) x(i, 0, step) = NAN;
    }
    labels[i] = total > 0 ? 1 : 0;
  }
  return {to_tensor(x), to_tensor(labels), to_tensor(lengths)};
}

TEST_F(FromCpp, CubesTrainAClassifierWithCallbacksAndMonitoredValues) {
  Chain model;
  model.add<GRU>("rnn", Options{{"size", 6}, {"output", "last"}});
  model.add<Dense>("head", 2);
  const ExampleTensors valid = sign_examples(60);
  Trainer trainer(model, CrossEntropy(), make_dataset(sign_examples(200), valid, {.batch_size = 20}),
                  {.threads = 1, .folder = path("run")});
  trainer.monitor("rows", cast(trainer.output().shape(0).train(), float32));
  trainer.monitor("confidence", mean(abs(trainer.output().train())));
  expect_error([&] { trainer.monitor("all", trainer.output().train()); }, {"all", "scalar"});

  std::vector<StepRecord> steps;
  const TrainResult result = trainer.train({.optimizer = Adam{.learning_rate = 0.05}, .epochs = 8},
                                           {.on_step = [&](const StepRecord& step) { steps.push_back(step); }});
  ASSERT_EQ(steps.size(), 80);
  EXPECT_EQ(steps.back().monitored.at("rows"), 20);
  EXPECT_GT(result.history.back().train.at("confidence"), 2 * steps.front().monitored.at("confidence"));
  EXPECT_GE(result.valid.at("accuracy"), 0.9);
  EXPECT_NEAR(trainer.evaluate(valid).at("loss"), result.valid.at("loss"), 1e-6);
  trainer.save(path("run/model.safetensors"));
  const Variable bias = model.parameters().back().variable;
  EXPECT_TRUE(close(model_of("run").at(bias.name()), bias.value(), 0));
  EXPECT_NE(read_file(path("run/report.html")).find("confidence"), std::string::npos);
}

TEST_F(FromCpp, BadSettingsAndExamplesAreNamed) {
  const Tensor inputs = Tensor::zeros(float32, {4, 3, 2});
  const Tensor targets = Tensor::zeros(float32, {3, 1});
  const std::vector<std::pair<ExampleTensors, std::string>> cases{
      {{inputs, Tensor::zeros(float32, {2, 1})}, "inputs for 3 examples, and targets for 2"},
      {{inputs, Tensor::zeros(float32, {5, 3, 1})}, "5 steps"},
      {{inputs, targets, Tensor::of<int>({1, 5, 1})}, "length 5"},
      {{Tensor::full(float32, {4, 3, 2}, NAN), targets}, "Example 0"},
      {{inputs, Tensor::of<int>({0, 1, -2})}, "Example 2"},
      {{Tensor(), targets}, "inputs cannot be"}};
  for (const auto& fault : cases) expect_error([&] { make_dataset(fault.first); }, {fault.second});

  Dense model(1);
  Trainer trainer(model, MeanSquaredError(), make_dataset({Tensor::zeros(float32, {3, 2}), targets}));
  expect_error([&] { trainer.train({.optimizer = Adam{.beta1 = 1}}); }, {"train.optimizer.beta1"});
  expect_error([&] { trainer.train({.schedule = StepSchedule{.every = 0}}); }, {"train.schedule.every"});
  expect_error([&] { trainer.predict(Tensor::zeros(float32, {3, 5})); }, {"width"});
}

}  // namespace
}  // namespace gyre::testing
