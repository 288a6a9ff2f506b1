#include "gyre/check/check_layer.hpp"

#include <set>

#include "gyre/core/grad.hpp"
#include "gyre/core/layer_values.hpp"
#include "gyre/core/loops.hpp"
#include "layers/fixtures.hpp"

namespace gyre::testing {
namespace {

using Input = CheckOptions::Input;

const Input sequence_input{};
const Input vector_input{.per_step = false};
const Input tokens{.shape = {}, .classes = 5};
const Input image{.shape = {2, 4, 5}, .per_step = false};
const Input video{.shape = {2, 3, 3}};

struct LayerCase {
  const char* config;
  CheckOptions check = {};
};

/// A type that is not listed is checked with its defaults.
const std::vector<LayerCase> layer_cases{
    {R"({"type": "rnn", "size": 4, "activation": "relu"})"},
    {R"({"type": "lstm", "size": 4})"},
    {R"({"type": "lstm", "size": 3, "layers": 2, "bidirectional": true, "dropout": 0.3, "output": "states"})"},
    {R"({"type": "lstm", "size": 4, "peepholes": true, "layer_norm": true, "projection": 3, "forget_bias": 1})"},
    {R"({"type": "lstm", "size": 3, "initial_state": "learned", "layers": 2, "output": "last"})"},
    {R"({"type": "lstm", "size": 3, "zoneout": [0.1, 0.5], "input_dropout": 0.2, "recurrent_dropout": 0.3})"},
    {R"({"type": "lstm", "size": 3, "initial_state": "learned"})", {{sequence_input, vector_input}}},
    {R"({"type": "gru", "size": 4, "reverse": true, "recurrent_dropout": 0.4})"},
    {R"({"type": "gru", "size": 4, "reset": "before", "recurrent_dropout": 0.4})"},
    {R"({"type": "gru", "size": 4, "steps": 3, "layers": 2, "bidirectional": true})", {{vector_input}}},
    {R"({"type": "min_gru", "size": 4, "layers": 2})"},
    {R"({"type": "slstm", "size": 4, "heads": 2, "zoneout": 0.2})"},
    {R"({"type": "slstm", "size": 3, "forget_gate": "exp"})"},
    {R"j({"type": "cell", "size": 4, "state": ["h", "c"], "recurrent_dropout": 0.3, "step": [
        "a = layer_norm('n', dense('a', x, h))", "c = 0.5 * c + dropout(tanh(a), 0.2) * vector('v')", "h = softsign(c)"]})j"},
    {R"j({"type": "cell", "size": 4, "layers": 2, "step": "h = tanh(batch_norm('n', linear('a', x)) + dense('b', h))"})j"},
    {R"({"type": "mamba", "size": 2, "state_size": 3, "bidirectional": true})"},
    {R"({"type": "mamba", "size": 2, "state_size": 2, "layers": 2, "kernel": 1, "initial_state": "learned"})"},
    {R"({"type": "mamba2", "size": 2, "heads": 4, "groups": 2, "state_size": 3, "kernel": 3})"},
    {R"({"type": "mlstm", "size": 6, "heads": 2, "key_size": 2, "output": "last"})"},
    {R"({"type": "gated_delta", "size": 4, "heads": 2, "value_size": 3, "zoneout": 0.2})"},
    {R"({"type": "rwkv7", "size": 6, "heads": 2, "decay_rank": 2, "rate_rank": 2, "gate_rank": 2, "value_rank": 1})",
     {{sequence_input, {.shape = {6}}}}},
    {R"({"type": "rg_lru", "size": 4, "heads": 2, "layers": 2})"},
    {R"({"type": "lru", "size": 4, "state_size": 2, "layers": 2})"},
    {R"({"type": "cfc", "size": 2, "backbone": 4, "timed": true, "mixed_memory": true, "recurrent_dropout": 0.2})",
     {{sequence_input, {.shape = {1}}}}},
    {R"({"type": "conv_lstm", "size": 2, "kernel": [2, 3]})", {{video}}},
    {R"({"type": "dense", "size": 4, "activation": "gelu"})"},
    {R"({"type": "dense", "size": 4})", {{vector_input}}},
    {R"({"type": "maxout", "size": 2, "pieces": 3})"},
    {R"({"type": "embedding", "size": 3, "classes": 6, "padding_index": 5})", {{tokens}}},
    {R"({"type": "embedding", "size": 3, "classes": 5})", {{tokens}}},
    {R"({"type": "spelling", "size": 2, "embedding_size": 3, "classes": 5})", {{{.shape = {4}, .classes = 5}}}},
    {R"({"type": "one_hot", "classes": 5})", {{tokens}}},
    {R"({"type": "dropout"})", {{video}}},
    {R"({"type": "lif", "size": 4, "recurrent": true, "rate_penalty": 0.1})", {.finite_differences = false}},
    {R"({"type": "penalty", "l1": 0.5, "l2": 2})"},
    {R"({"type": "batch_norm"})"},
    {R"({"type": "batch_norm"})", {{video}}},
    {R"({"type": "attention", "mask_future": true, "size": 2})"},
    {R"({"type": "attention"})", {{vector_input, sequence_input, {.shape = {2}}}}},
    {R"({"type": "attention", "score": "additive", "size": 2})", {{sequence_input, sequence_input}}},
    {R"({"type": "attention", "score": "additive"})", {{vector_input, sequence_input}}},
    {R"({"type": "conv1d", "size": 2, "kernel": 4})"},
    {R"({"type": "conv1d", "size": 2, "kernel": 3, "padding": "causal", "dilation": 2})"},
    {R"({"type": "conv1d", "size": 2, "kernel": 3, "padding": "causal"})", {.ragged = false}},
    {R"({"type": "conv1d", "size": 2, "kernel": 3, "padding": "causal", "stride": 2})"},
    {R"({"type": "conv1d", "size": 2, "kernel": 2, "padding": "valid", "stride": 3, "dilation": 2})"},
    {R"({"type": "conv1d", "size": 3, "kernel": 3, "padding": "causal", "groups": 3})"},
    {R"({"type": "conv1d", "size": 6, "kernel": 2, "padding": "causal", "groups": 2})", {{{.shape = {4}}}}},
    {R"({"type": "conv2d", "size": 2, "kernel": [2, 3], "stride": 2})", {{image}}},
    {R"({"type": "conv2d", "size": 1, "kernel": 2, "padding": "valid"})", {{video}}},
    {R"({"type": "pool2d", "kernel": 2})", {{image}}},
    {R"({"type": "pool2d", "kernel": 2, "mode": "mean"})", {{video}}},
    {R"({"type": "pool", "mode": "last"})"},
    {R"({"type": "pool", "mode": "mean"})"},
    {R"({"type": "pool", "mode": "max"})"},
    {R"({"type": "reshape", "shape": [-1, 2]})", {{video}}},
    {R"({"type": "flatten"})", {{image}}},
    {R"({"type": "transpose", "order": [0, 1, 4, 2, 3]})", {{video}}},
    {R"({"type": "transpose", "order": [1, 0, 2]})", {{{.shape = {4, 2}, .per_step = false}}}},
    {R"({"type": "segments", "steps": 3})"},
    {R"({"type": "segments", "steps": 3, "align": "end"})"},
    {R"({"type": "last_steps", "steps": 3})"},
    {R"({"type": "window_norm", "layers": [{"type": "gru", "size": 4, "output": "last"}], "channels": [2, 0]})"},
    {R"({"type": "window_norm", "layers": [{"type": "dense", "size": 3}], "center": "mean", "scale": true})"},
    {R"({"type": "each_column", "layers": [{"type": "gru", "size": 2, "output": "last"}]})"},
    {R"({"type": "concatenate"})", {{vector_input, sequence_input, sequence_input}}},
    {R"({"type": "add"})", {{sequence_input, vector_input, sequence_input}}},
    {R"({"type": "multiply"})", {{sequence_input, vector_input, sequence_input}}},
    {R"({"type": "repeat", "times": 2, "layers": ["rms_norm", {"type": "gru", "size": 3}, "skip"]})"},
    {R"({"type": "skip", "channels": [2, 0]})", {{{.shape = {2}}, sequence_input}}},
    {R"({"type": "chain", "layers": [{"type": "embedding", "classes": 5, "size": 2}, {"type": "gru", "size": 2}]})",
     {{tokens}}},
    {R"({"type": "block", "layers": [{"type": "gru", "size": 3}, {"type": "shared", "layer": "gru"}, "skip"]})"},
    {R"({"type": "block", "layers": [{"type": "gru", "size": 3, "output": "last"}, {"type": "add", "inputs": ["gru", "input"]}]})"},
};

TEST(CheckLayer, EveryLayerOfTheRegistryPasses) {
  std::set<std::string> listed;
  const auto check = [](const Json& config, CheckOptions how) {
    how.device = tested_device();
    EXPECT_NO_THROW(check_layer([&] { return make_from<Layer>(config); }, how)) << config.dump();
  };
  for (const LayerCase& item : layer_cases) {
    const Json config = Json::parse(item.config);
    listed.insert(config.at("type").as_string());
    check(config, item.check);
  }
  for (const TypeFamily::Type& type : builtin_registry().family<Layer>().types) {
    // A decoder needs a target, so it has tests of its own.
    if (!listed.contains(type.name) && type.name != "decoder") check({{"type", type.name}}, {});
  }
}

TEST(CheckLayer, AChainBuiltInCodePasses) {
  EXPECT_NO_THROW(check_layer([] {
    auto chain = std::make_unique<Chain>("net");
    chain->add<GRU>("rnn", 3);
    chain->add<Dense>("head", 2);
    chain->add<Softmax>("softmax");
    return chain;
  }));
}

/// Claims to be causal, and sees its input's padding as it is.
class Faulty : public Layer {
 public:
  using Rule = std::function<NeuralVariable(const NeuralVariable& x, const Expr& gain)>;

  explicit Faulty(Rule rule) : rule_(std::move(rule)) {}
  bool causal() const override { return true; }

 private:
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override {
    return rule_(inputs[0], parameter("gain", {3}, init::constant(1)));
  }

  Rule rule_;
};

TEST(CheckLayer, AForwardScanIsCausal) {
  const auto running_sum = [](const NeuralVariable& x, const Expr& gain) {
    const auto add = [&](const NeuralVariable& sum, const NeuralVariable& element) { return sum * gain + element; };
    return scan(add, NeuralVariable(x.graph().full(x.dtype(), {x.train().shape(1), 3}, 1)), x).outputs;
  };
  EXPECT_NO_THROW(check_layer([&] { return std::make_unique<Faulty>(running_sum); }));
}

std::string check_message(const Faulty::Rule& rule, const CheckOptions& options = {}) {
  try {
    check_layer([&] { return std::make_unique<Faulty>(rule); }, options);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(CheckLayer, FiniteDifferencesCanBeLeftOutAlone) {
  const auto spikes = [](const NeuralVariable& x, const Expr& gain) {
    const NeuralVariable soft = sigmoid(clear_padding(x) * gain);
    return soft + stop_gradient(cast(soft > 0.5, x.dtype()) - soft);
  };
  EXPECT_NE(check_message(spikes).find("finite_differences"), std::string::npos);
  EXPECT_EQ(check_message(spikes).find("padding"), std::string::npos);
  EXPECT_EQ(check_message(spikes, {.finite_differences = false}), "");
  const auto backwards = [&](const NeuralVariable& x, const Expr& gain) { return flip(spikes(x, gain), 0); };
  EXPECT_NE(check_message(backwards, {.finite_differences = false}).find("chunks"), std::string::npos);
}

TEST(CheckLayer, NamesPaddingWhereItIsTheCause) {
  using X = const NeuralVariable&;
  const Dense owner(1);
  const std::vector<Faulty::Rule> rules{
      [](X x, const Expr& gain) { return sqrt(sum(square(clear_padding(x) * gain), {-1}, true)); },
      [](X x, const Expr& gain) { return sum(clear_padding(x) * gain, {0}) / sum(ones_like(x), {0}); },
      [&](X x, const Expr& gain) {
        add_penalty(owner, mean(clear_padding(x).with_lengths({}) + 1));
        return clear_padding(x) * gain;
      }};
  for (const Faulty::Rule& rule : rules) {
    const std::string text = check_message(rule);
    EXPECT_NE(text.find("padding is the cause"), std::string::npos) << text;
  }
}

TEST(CheckLayer, FindsEachKindOfFault) {
  const auto expect_fault = [](const Faulty::Rule& rule, const std::vector<std::string>& words) {
    expect_error([&] { check_layer([&] { return std::make_unique<Faulty>(rule); }); }, words);
  };
  using X = const NeuralVariable&;
  expect_fault([](X x, const Expr& gain) { return clear_padding(x) * stop_gradient(gain); },
               {"gradients", "layer.gain", "finite differences"});
  expect_fault([](X x, const Expr& gain) { return x * gain; }, {"padding", "the gradient of layer.gain", "nan"});
  expect_fault([](X x, const Expr& gain) { return mean(clear_padding(x).with_lengths({}), {0}) * gain; },
               {"padding", "the training output"});
  expect_fault([](X x, const Expr& gain) { return (clear_padding(x) - sum(x)) * gain; }, {"rows", "row 0"});
  expect_fault([](X x, const Expr& gain) { return flip(clear_padding(x), 0) * gain; }, {"chunks", "causal"});
  expect_fault(
      [](X x, const Expr& gain) {
        return clear_padding(x) * gain * x.graph().variable("stray", Tensor::full(x.dtype(), {}, 2)).stored();
      },
      {"save and load", "stray"});
}

}  // namespace
}  // namespace gyre::testing
