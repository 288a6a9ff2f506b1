// Layers of one's own that relate steps: each either streams as it predicts, or is refused.
#include "gyre/core/loops.hpp"
#include "gyre/layers/layers.hpp"
#include "gyre/model/model.hpp"
#include "gyre/train/trainer.hpp"
#include "model/file/saved_model.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

using Value = NeuralVariable;
constexpr std::int64_t width = 2;

/// Computes a rule, and says that it is causal unless it is told not to.
class Ruled : public Layer {
 public:
  using Rule = std::function<Value(Ruled& layer, const Value& x)>;

  explicit Ruled(Rule rule, bool says_causal = true) : rule_(std::move(rule)), says_causal_(says_causal) {}
  bool causal() const override { return says_causal_; }

  Expr learned(const std::string& name, const Sizes& shape) { return weight(name, shape, init::uniform(0.2, 0.9)); }
  using Layer::carried;
  using Layer::carries_state;

 private:
  Value compute(const Value& x) override { return rule_(*this, x * learned("gain", {x.dim()})); }

  Rule rule_;
  bool says_causal_;
};

Value zeros_for(const Value& x) { return Value(x.graph().zeros(x.dtype(), {x.train().shape(1), x.dim()})); }
Value leak(const Value& state, const Value& element) { return tanh(0.7 * state + element); }
Value leaked(const Value& x, const ScanOptions& options = {}) { return scan(leak, zeros_for(x), x, options).outputs; }

Value shifted_by_hand(Ruled& layer, const Value& x) {
  const Dim steps = x.train().shape(0);
  const auto last = layer.carried("last", {x.train().shape(1), x.dim()});
  const Value all = concat({expand_dims(last.value(), 0), x.with_lengths({})}, 0);
  last.hand_on(squeeze(slice(all, 0, steps, steps + 1), 0));
  return slice(all, 0, 0, steps).with_lengths(x.lengths());
}

const std::map<std::string, Ruled::Rule>& streaming_rules() {
  static const std::map<std::string, Ruled::Rule> rules{
      {"from zeros", [](Ruled&, const Value& x) { return leaked(x); }},
      {"twice", [](Ruled&, const Value& x) { return leaked(leaked(x) - x); }},
      {"from a learned start",
       [](Ruled& layer, const Value& x) {
         return scan(leak, zeros_for(x) + layer.learned("start", {width}), x).outputs;
       }},
      {"the last carry", [](Ruled&, const Value& x) { return 2 * foldl(leak, zeros_for(x), x); }},
      {"with checkpoints", [](Ruled&, const Value& x) { return leaked(x, {.checkpoint = true}); }},
      {"with a truncated gradient", [](Ruled&, const Value& x) { return leaked(x, {.truncate_gradient = 2}); }},
      {"a matrix state",
       [](Ruled&, const Value& x) {
         const auto body = [](const Value& state, const Value& element) {
           const Value next = 0.5 * state + expand_dims(element, 2) * expand_dims(element, 1);
           return Emit{next, sum(next, {1})};
         };
         return scan(body, Value(x.graph().zeros(x.dtype(), {x.train().shape(1), width, width})), x).outputs;
       }},
      {"the position",
       [](Ruled&, const Value& x) {
         const auto body = [](const Value& mean, const Value& element, LoopStep& step) {
           return mean + (element - mean) / cast(step.index() + 1, float32);
         };
         return scan(body, zeros_for(x), x).outputs;
       }},
      {"a carry that rows share",
       [](Ruled&, const Value& x) {
         const auto body = [](const Value& scale, const Value& element) { return Emit{0.9 * scale, scale * element}; };
         return scan(body, Value(x.graph().constant(1.0F)), x).outputs;
       }},
      {"a solver on all steps at once",
       [](Ruled&, const Value& x) { return scan([&](const Value& y) { return tanh(y + x); }, x, {.steps = 3}).carry; }},
      {"steps merged with rows",
       [](Ruled& layer, const Value& x) {
         const Value flat = reshape(x.with_lengths({}), {-1, width});
         return reshape(linear(flat, layer.learned("mix", {width, width})), x.train().shape())
             .with_lengths(x.lengths());
       }},
      {"a history by hand, then a loop",
       [](Ruled& layer, const Value& x) { return leaked(shifted_by_hand(layer, x)); }},
      {"a loop, then a history by hand",
       [](Ruled& layer, const Value& x) { return shifted_by_hand(layer, leaked(x)); }},
      {"sums within a chunk, and an offset by hand", [](Ruled& layer, const Value& x) {
         const auto offset = layer.carried("offset", {x.train().shape(1), width});
         const auto sums = scan([](const Value& sum, const Value& element) { return sum + element; }, zeros_for(x), x);
         const Value before = offset.value();
         offset.hand_on(before + sums.carry);
         return sums.outputs + before;
       }}};
  return rules;
}

const std::map<std::string, Ruled::Rule>& rules_for_whole_sequences() {
  static const std::map<std::string, Ruled::Rule> rules{
      {"a reverse loop", [](Ruled&, const Value& x) { return leaked(x, {.reverse = true}); }},
      {"the mean", [](Ruled&, const Value& x) { return x - mean(x, {0}); }},
      {"a flip", [](Ruled&, const Value& x) { return flip(x, 0); }},
      {"a shift",
       [](Ruled&, const Value& x) {
         return slice(pad(x.with_lengths({}), 0, 1, 0), 0, 0, x.train().shape(0)).with_lengths(x.lengths());
       }},
      {"positions",
       [](Ruled&, const Value& x) { return x + reshape(x.graph().iota(float32, x.train().shape(0)), {-1, 1, 1}); }},
      {"the number of steps", [](Ruled&, const Value& x) { return x / cast(x.shape(0), float32); }},
      {"the last carry at every step", [](Ruled&, const Value& x) { return x + foldl(leak, zeros_for(x), x); }},
      {"a start from the end",
       [](Ruled&, const Value& x) { return scan(leak, foldl(leak, zeros_for(x), x), x).outputs; }},
      {"state by hand that is read after it is written",
       [](Ruled& layer, const Value& x) {
         const auto total = layer.carried("total", {x.train().shape(1), width});
         total.hand_on(total.value() + sum(x, {0}));
         return x + total.value();
       }},
      {"a history by hand, and the mean",
       [](Ruled& layer, const Value& x) { return shifted_by_hand(layer, x) - mean(x, {0}); }}};
  return rules;
}

class StreamState : public Workspace {
 protected:
  static constexpr std::int64_t steps = 7;

  Model saved(Layer& layer, bool per_step, bool ragged) {
    const Tensor targets = per_step ? x : Tensor::zeros(float32, {1, width});
    ExampleTensors examples{x, targets};
    if (ragged) examples.lengths = Tensor::of<int>({steps});
    Trainer trainer(layer, MeanSquaredError(), make_dataset(examples), {.threads = 1});
    whole = trainer.predict(x).to_vector<float>();
    trainer.save(path("model.safetensors"));
    return Model::load(path("model.safetensors"));
  }

  void expect_stream(const Model& model) const {
    Stream stream = model.stream();
    for (int run = 0; run < 2; ++run, stream.reset()) {
      std::vector<float> outputs(steps * width);
      for (std::int64_t i = 0; i < steps * width; i += width)
        stream.step(x.values<float>().subspan(i, width), std::span(outputs).subspan(i, width));
      outputs.erase(outputs.begin(), outputs.end() - std::ssize(whole));
      EXPECT_TRUE(close(Tensor::of(outputs), Tensor::of(whole)));
    }
    EXPECT_TRUE(close(Tensor::of(model.predict(x).to_vector<float>()), Tensor::of(whole)));
  }

  std::mt19937 random{1};
  Tensor x = random_tensor(random, float32, {steps, 1, width});
  std::vector<float> whole;
};

TEST_F(StreamState, ForwardLoopsStreamAsTheyPredict) {
  for (const auto& [name, rule] : streaming_rules()) {
    for (const bool ragged : {false, true}) {
      SCOPED_TRACE(name + (ragged ? ", with lengths" : ""));
      Ruled layer(rule);
      layer.set_name("own");
      EXPECT_NO_THROW(expect_stream(saved(layer, name != "the last carry", ragged)));
    }
  }
}

TEST_F(StreamState, ALayerNeedNotSayThatItIsCausal) {
  Chain chain("net");
  chain.add<Ruled>("own", streaming_rules().at("from zeros"), false);
  chain.add<LSTM>("rnn", Options{{"size", width}, {"initial_state", "learned"}});
  expect_stream(saved(chain, true, true));
}

TEST_F(StreamState, WhateverElseRelatesStepsIsRefusedByName) {
  for (const auto& [name, rule] : rules_for_whole_sequences()) {
    for (const bool ragged : {false, true}) {
      SCOPED_TRACE(name + (ragged ? ", with lengths" : ""));
      Chain chain("net");
      chain.add<Ruled>("own", rule);
      chain.add<Conv1d>("after", Options{{"size", width}, {"kernel", 2}, {"padding", "causal"}});
      const Model model = saved(chain, true, ragged);
      EXPECT_FALSE(model.causal());
      expect_error([&] { model.stream(); }, {"step by step", "\"net.own\""});
    }
  }
}

TEST_F(StreamState, AFileThatLacksItsStateIsMendedOrRefused) {
  const auto written_without_state = [&](const Ruled::Rule& rule) {
    SavedModel model{.graph = std::make_shared<Graph>(),
                     .config = Json::object(),
                     .signature = {.inputs = {{.name = "input", .shape = {width}}}},
                     .causal = true};
    model.inputs = make_placeholders(*model.graph, model.signature);
    Ruled layer(rule);
    layer.set_name("own");
    model.outputs.push_back({"output", layer(Value(model.inputs[0].value)).test()});
    for (const Parameter& parameter : layer.parameters()) model.weights.push_back(parameter.variable);
    whole = compile({model.inputs[0].value}, {model.outputs[0].value})(x)[0].to_vector<float>();
    save_model(path("old.safetensors"), model);
    return Model::load(path("old.safetensors"));
  };
  expect_stream(written_without_state(streaming_rules().at("from a learned start")));
  for (const Ruled::Rule& rule : {rules_for_whole_sequences().at("a shift"), streaming_rules().at("with checkpoints")})
    expect_error([&] { written_without_state(rule).stream(); }, {"step by step", "\"own\""});
}

/// The same sum, by a cell and by a loop.
class SummingCell : public RecurrentLayer {
 public:
  using RecurrentLayer::RecurrentLayer;

 private:
  State step(const Value& x, const State& state) override { return {leak(state[0], x)}; }
};

class SummingLoop : public Layer {
 public:
  explicit SummingLoop(const Options& options)
      : Layer(options), how_(options.get("how", "plain", "", one_of({"plain", "checkpoint", "reverse"}))) {}
  bool causal() const override { return true; }

 private:
  Value compute(const Value& x) override {
    return leaked(x, {.reverse = how_ == "reverse", .checkpoint = how_ == "checkpoint"});
  }

  std::string how_;
};

TEST_F(StreamState, TrainingOnAStreamCarriesALoopAsItDoesACell) {
  Registry registry = registry_with_readers();
  registry.add<SummingCell>("summing_cell");
  registry.add<SummingLoop>("summing_loop");
  const auto train_with = [&](const std::string& out, const std::string& layer) {
    Cluster alone;
    const std::string model = R"(model=[{"type": "embedding", "size": 4}, )" + layer + R"(, "dense"])";
    run_train_job({.config = {path("text.json"), {model}}, .out = path(out), .hardware = {.threads = 1}}, registry,
                  alone, {});
    return model_of(out);
  };
  const Weights expected = train_with("cell", R"({"type": "summing_cell", "size": 4})");
  const double loss = read_history(path("cell/metrics.jsonl")).back().valid.at("loss");
  for (const std::string how : {"plain", "checkpoint"}) {
    EXPECT_TRUE(same_weights(train_with(how, R"({"type": "summing_loop", "how": ")" + how + "\"}"), expected, 1e-4));
    EXPECT_NEAR(read_history(path(how + "/metrics.jsonl")).back().valid.at("loss"), loss, 1e-4);
  }
  expect_error([&] { train_with("reverse", R"({"type": "summing_loop", "how": "reverse"})"); },
               {"model[1]", "must be causal", "forward scan"});
}

}  // namespace
}  // namespace gyre::testing
