#include "gyre/core/layer_values.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/layers/layers.hpp"
#include "gyre/train/trainer.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

/// y = w x + 1, from w = 2, with a penalty on y and one on w.
class PenalisedGain : public RecurrentLayer {
 public:
  PenalisedGain() : RecurrentLayer(1) {}

 private:
  State step(const NeuralVariable& x, const State& /*state*/) override {
    const Expr w = parameter("w", {1}, init::constant(2));
    add_penalty(*this, 0.5 * (x * w + 1));
    add_penalty(*this, NeuralVariable(square(w)));
    return {x * w + 1};
  }
};

class Penalties : public Workspace {
 protected:
  /// The layers of a config of the workspace, with a penalty after the recurrent one.
  void write_penalised(const std::string& config, const Json& penalty) const {
    Json json = Json::parse(read(config));
    Json layers = Json::array();
    for (const Json& layer : json.at("model").items()) {
      layers.push_back(layer);
      if (layer.find("name") != nullptr && layer.at("name") == Json("rnn")) layers.push_back(penalty);
    }
    json["model"] = layers;
    write("penalised.json", json.dump());
  }
};

TEST_F(Penalties, AStepFollowsThePenaltyAndTheScoresLeaveItOut) {
  // The real inputs are 1 2 3 and 4, and the targets are met from the start.
  const ExampleTensors examples{Tensor::of<float>({3, 2, 1}, {1, 4, 2, NAN, 3, NAN}),
                                Tensor::of<float>({3, 2, 1}, {3, 9, 5, NAN, 7, NAN}), Tensor::of<int>({3, 1})};
  for (const std::int64_t accumulate : {1, 2}) {
    PenalisedGain model;
    Trainer trainer(model, MeanSquaredError(), make_dataset(examples, {}, {.batch_size = 2 / accumulate}),
                    {.threads = 1});
    EXPECT_EQ(trainer.evaluate(examples).at("loss"), 0);
    const TrainResult result =
        trainer.train({.optimizer = SGD{.learning_rate = 0.1}, .epochs = 1, .accumulate = accumulate});
    EXPECT_EQ(result.history[0].train.at("loss"), 0);
    EXPECT_NEAR(result.history[0].train.at("penalty"), 0.5 * 6 + 4, 1e-6);
    EXPECT_NEAR(model.parameters()[0].variable.value().item<double>(), 2 - 0.1 * (0.5 * 2.5 + 4), 1e-6);
  }
}

TEST_F(Penalties, AConfigsPenaltyShrinksItsInput) {
  write_penalised("rows.json", {{"type", "penalty"}, {"l1", 1e-9}});
  const TrainResult faint = train("penalised.json", "faint");
  EXPECT_FALSE(train("rows.json", "plain").history.back().train.contains("penalty"));
  EXPECT_TRUE(same_weights(model_of("faint"), model_of("plain"), 1e-5));

  const TrainResult strong = train("penalised.json", "strong", {"model.penalty.l1=1"});
  EXPECT_LT(strong.history.back().train.at("penalty"), 0.5 * 1e9 * faint.history.back().train.at("penalty"));

  write_penalised("rows.json", {{"type", "penalty"}});
  expect_error([&] { train("penalised.json", "none"); }, {"model[1]", "needs a factor"});
}

TEST_F(Penalties, APenaltySeesTheStateThatBatchesCarry) {
  // A running sum that keeps no state of its own, so that its loop is rewritten to carry one.
  class Total : public Layer {
    NeuralVariable compute(const NeuralVariable& x) override {
      const auto add = [&](const NeuralVariable& sum, const NeuralVariable& element) {
        add_penalty(*this, sum + element);
        return sum + element;
      };
      const NeuralVariable start(x.graph().zeros(x.dtype(), {x.train().shape(1), 1}));
      return scan(add, start, x).outputs * parameter("gain", {1}, init::constant(1));
    }
  } model;
  const Tensor ones = Tensor::full(float32, {2, 2, 1}, 1);
  Dataset data = make_dataset({ones, ones}, {}, {.batch_size = 1});
  data.signature.carry_state = true;
  std::vector<double> seen;
  Trainer(model, MeanSquaredError(), data, {.threads = 1})
      .train({.epochs = 1}, {.on_step = [&](const StepRecord& step) { seen.push_back(step.monitored.at("penalty")); }});
  EXPECT_EQ(seen, (std::vector{1.5, 3.5}));
}

}  // namespace
}  // namespace gyre::testing
