#include "gyre/core/grad.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

TEST(Ctc, GivesTheExactCases) {
  // "ab" in 2 frames, "aa" in 3, nothing in 4, "aa" in 2, and nothing in none.
  Bench bench;
  const NeuralVariable logits = bench.sequence(Tensor::zeros(float32, {4, 5, 3}), {2, 3, 4, 2, 0});
  const Expr target = bench.input(Tensor::of<int>({2, 5}, {1, 1, -1, 1, -1, 2, 1, -1, 1, -1}), {"labels", "batch"});
  const Expr label_lengths = bench.input(Tensor::of<int>({2, 2, 0, 2, 0}), {"batch"});
  const Expr losses = ctc_loss(logits.train(), logits.lengths(), target, label_lengths);
  const Expr gradient = grad(losses, logits.train());
  const double third = 1.0 / 3;
  bench.expect({losses, sum(slice(gradient, 1, 2, 3), {1}), slice(gradient, 1, 3, 5)},
               {doubles({5}, {2.197225, 3.295837, 4.394449, infinity, 0}),
                doubles({4, 3}, {-2 * third, third, third, -2 * third, third, third, -2 * third, third, third,
                                 -2 * third, third, third}),
                Tensor::zeros(float32, {4, 2, 3})},
               1e-6);

  const LossValue loss = CTC()(logits, target);
  bench.expect({loss.mean().train(), loss.count, 4 * grad(loss.mean().train(), logits.train())},
               {doubles({}, {(2.197225 + 3.295837 + 4.394449) / 4}), doubles({}, {4}), bench.value(gradient)});
}

TEST(Ctc, MatchesPyTorchWhateverThePaddingHolds) {
  const Json cases = Json::parse(source_file("tests/layers/ctc_values.json"));
  ASSERT_EQ(cases.items().size(), 3U);
  for (const Json& item : cases.items()) {
    const auto shape = item.at("shape").as<Sizes>();
    const auto lengths = item.at("lengths").as<std::vector<int>>();
    const auto label_lengths = item.at("label_lengths").as<std::vector<int>>();
    const std::int64_t rows = shape[1];
    auto values = item.at("logits").as<std::vector<double>>();
    auto labels = item.at("labels").as<std::vector<int>>();
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      if (i / shape[2] / rows >= lengths[i / shape[2] % rows]) values[i] = missing;
    }
    for (std::int64_t i = 0; i < std::ssize(labels); ++i) {
      if (i / rows >= label_lengths[i % rows]) labels[i] = 99;
    }
    std::vector<double> expected;
    for (const Json& loss : item.at("losses").items()) expected.push_back(loss.is_null() ? infinity : loss.as_number());

    for (const DType dtype : {float32, float64}) {
      Bench bench;
      const NeuralVariable logits = bench.sequence(doubles(shape, values).cast(dtype), lengths);
      const Expr losses =
          ctc_loss(logits.train(), logits.lengths(),
                   bench.input(Tensor::of({std::ssize(labels) / rows, rows}, labels), {"labels", "batch"}),
                   bench.input(Tensor::of(label_lengths), {"batch"}));
      bench.expect({losses, grad(losses, logits.train())},
                   {Tensor::of(expected), doubles(shape, item.at("gradient").as<std::vector<double>>())},
                   dtype == float32 ? 3e-5 : 1e-8);
    }
  }
}

TEST(Ctc, PassesNaNOnAndTakesMaskedClasses) {
  const auto loss_and_gradient = [](const std::vector<double>& frames, const std::vector<int>& labels, int length) {
    Bench bench;
    const NeuralVariable logits = bench.sequence(doubles({2, 1, 3}, frames), {2});
    const Expr target = bench.input(Tensor::of({std::ssize(labels), 1}, labels), {"labels", "batch"});
    const Expr loss =
        ctc_loss(logits.train(), logits.lengths(), target, bench.input(Tensor::of<int>({length}), {"batch"}));
    const std::vector<Tensor> results = bench.run({loss, sum(abs(grad(loss, logits.train())))});
    return std::pair(results[0].item<double>(), results[1].item<double>());
  };
  const std::vector<double> masked = {0, 0, -infinity, 0, 0, -infinity};
  EXPECT_NEAR(loss_and_gradient(masked, {1}, 1).first, -std::log(0.75), 1e-12);
  EXPECT_NEAR(loss_and_gradient(masked, {1}, 1).second, 4.0 / 6, 1e-12);
  EXPECT_NEAR(loss_and_gradient(masked, {}, 0).first, -std::log(0.25), 1e-12);
  EXPECT_EQ(loss_and_gradient(masked, {2}, 1), std::pair(infinity, 0.0));
  EXPECT_EQ(loss_and_gradient(masked, {-2}, 1), std::pair(infinity, 0.0));
  EXPECT_TRUE(std::isnan(loss_and_gradient({0, 0, missing, 0, 0, 0}, {1}, 1).first));
  expect_error([&] { loss_and_gradient(masked, {0}, 1); }, {"class 0 is the blank"});
  expect_error([&] { loss_and_gradient(masked, {3}, 1); }, {"ctc", "a label"});
  expect_error([&] { loss_and_gradient(masked, {1}, 2); }, {"a length of labels"});
}

}  // namespace
}  // namespace gyre::testing
