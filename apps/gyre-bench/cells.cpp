// The cells that a peer has no fused layer for are written here as a user would write them.
#include "cells.hpp"

#include "gyre/layers/cells.hpp"
#include "gyre/layers/registry.hpp"

namespace gyre::bench {
namespace {

class TwoStates : public RecurrentLayer {
 public:
  explicit TwoStates(std::int64_t size) : RecurrentLayer(size) { add_state("c"); }

 protected:
  NeuralVariable from(const char* name, const NeuralVariable& x) {
    return linear(x, weight(name, {4 * size(), x.dim()}));
  }
};

class LayerNormLstm final : public TwoStates {
 public:
  using TwoStates::TwoStates;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const State gates =
        split(input_norm_(from("wx", x)) + state_norm_(from("wh", state[0])) + bias("b", {4 * size()}), 4);
    const NeuralVariable c = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(cell_norm_(c)), c};
  }

  LayerNorm& input_norm_ = add<LayerNorm>("input_norm");
  LayerNorm& state_norm_ = add<LayerNorm>("state_norm");
  LayerNorm& cell_norm_ = add<LayerNorm>("cell_norm");
};

class PeepholeLstm final : public TwoStates {
 public:
  using TwoStates::TwoStates;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const State gates = split(from("wx", x) + from("wh", state[0]) + bias("b", {4 * size()}), 4);
    const NeuralVariable i = sigmoid(gates[0] + weight("pi", {size()}) * state[1]);
    const NeuralVariable f = sigmoid(gates[1] + weight("pf", {size()}) * state[1]);
    const NeuralVariable c = f * state[1] + i * tanh(gates[2]);
    return {sigmoid(gates[3] + weight("po", {size()}) * c) * tanh(c), c};
  }
};

/// The LSTM as textbooks give it, with a `Dense` for each gate.
class SpelledLstm final : public TwoStates {
 public:
  using TwoStates::TwoStates;

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const NeuralVariable both = concat(x, state[0]);
    const NeuralVariable c = sigmoid(forget_(both)) * state[1] + sigmoid(input_(both)) * tanh(candidate_(both));
    return {sigmoid(output_(both)) * tanh(c), c};
  }

  Dense& input_ = add<Dense>("input", size());
  Dense& forget_ = add<Dense>("forget", size());
  Dense& candidate_ = add<Dense>("candidate", size());
  Dense& output_ = add<Dense>("output", size());
};

std::unique_ptr<Layer> config_lstm(std::int64_t size) {
  Json config = Json::parse(R"json({"state": ["h", "c"], "step": [
    "c = sigmoid(dense('forget', x, h)) * c + sigmoid(dense('input', x, h)) * tanh(dense('candidate', x, h))",
    "h = sigmoid(dense('output', x, h)) * tanh(c)"]})json");
  config["size"] = size;
  return Registry().make<Layer>("cell", Options(config));
}

}  // namespace

std::vector<std::string> cell_names() {
  return {"lstm", "gru", "ln_lstm", "peephole_lstm", "spelled_lstm", "config_lstm"};
}

std::unique_ptr<Layer> make_cell(const std::string& name, std::int64_t size) {
  if (name == "lstm") return std::make_unique<LSTM>(size);
  if (name == "gru") return std::make_unique<GRU>(size);
  if (name == "ln_lstm") return std::make_unique<LayerNormLstm>(size);
  if (name == "peephole_lstm") return std::make_unique<PeepholeLstm>(size);
  if (name == "spelled_lstm") return std::make_unique<SpelledLstm>(size);
  return config_lstm(size);
}

}  // namespace gyre::bench
