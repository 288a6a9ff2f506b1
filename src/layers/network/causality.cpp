#include "layers/network/causality.hpp"

#include "core/streaming/loop_carrier.hpp"
#include "layers/common.hpp"

namespace gyre {
namespace {

StepFlow flow_of(const Signature& signature, const std::vector<NeuralVariable>& outputs, LoopCarrier::Side side) {
  std::vector<StepFlow::Output> values;
  values.reserve(outputs.size());
  for (const NeuralVariable& output : outputs)
    values.push_back(
        {side == LoopCarrier::Side::test ? output.test() : output.train(), is_sequence(output), output.lengths()});
  return {signature, values};
}

}  // namespace

std::optional<std::string> layer_that_relates_steps(const Signature& signature,
                                                    const std::vector<NeuralVariable>& outputs) {
  const Node* obstacle = flow_of(signature, outputs, LoopCarrier::Side::test).obstacle();
  return obstacle != nullptr ? std::optional<std::string>(obstacle->layer) : std::nullopt;
}

std::vector<NeuralVariable> with_training_state(const Signature& signature, std::vector<NeuralVariable> outputs,
                                                std::vector<PenaltyTerm>& penalties) {
  Graph& graph = outputs.at(0).graph();
  const StepFlow flow = flow_of(signature, outputs, LoopCarrier::Side::training);
  LoopCarrier carrier(graph, flow, graph.get_updates(), LoopCarrier::Side::training);
  for (NeuralVariable& output : outputs)
    output = NeuralVariable(carrier.rewritten(output.train()), output.test(), output.lengths());
  for (PenaltyTerm& term : penalties) term = {carrier.rewritten(term.sum), carrier.rewritten(term.count)};
  for (const Update& update : carrier.updates()) update.variable.assign(update.value, default_updates_key);
  return outputs;
}

}  // namespace gyre
