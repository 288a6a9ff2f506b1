#include "model/compile_model.hpp"

#include "gyre/core/ops.hpp"
#include "model/model_copier.hpp"

namespace gyre {

Predictor compile_predictor(const SavedModel& model, int threads) {
  Graph graph;
  ModelCopier copier(model, graph);
  Predictor predictor;
  std::vector<Expr> inputs;
  const auto add_input = [&](const std::string& name) {
    if (copier.is_bound(copier.placeholder(name))) return;
    inputs.push_back(copier.replace_by_input(copier.placeholder(name), name));
    predictor.input_names.push_back(name);
  };
  for (const Field& field : model.signature.inputs) {
    add_input(field.name);
    if (field.ragged) add_input(field.lengths_name());
  }
  for (const Update& state : model.state) {
    const Expr stored = state.variable.stored();
    copier.bind(stored, graph.zeros(stored.dtype(), copier.shape_of(stored)));
  }
  std::vector<Expr> outputs;
  for (const SavedModel::Output& output : model.outputs) {
    outputs.push_back(cast(copier.copy_all({output.value})[0], float32));
    predictor.output_names.push_back(output.name);
    if (!output.per_step || !output.lengths.defined()) continue;
    outputs.push_back(cast(copier.copy_all({output.lengths})[0], int32));
    predictor.output_names.push_back(output.name + "_lengths");
  }
  predictor.function = compile(inputs, outputs, {.threads = threads});
  return predictor;
}

Function compile_step(const SavedModel& model, int threads) {
  Graph graph;
  ModelCopier copier(model, graph);
  std::vector<Expr> inputs;
  for (const Field& field : model.signature.inputs) {
    const Expr placeholder = copier.placeholder(field.name);
    for (const Expr& size : placeholder.node()->sizes) copier.bind(size, graph.value_of(1));
    inputs.push_back(copier.replace_by_input(placeholder, field.name));
    if (field.ragged)
      copier.bind(copier.placeholder(field.lengths_name()), graph.constant(Tensor::full(int32, {1}, 1)));
  }
  for (const Update& state : model.state)
    inputs.push_back(copier.replace_by_input(state.variable.stored(), state.variable.name()));
  std::vector<Expr> outputs;
  for (const SavedModel::Output& output : model.outputs)
    outputs.push_back(cast(copier.copy_all({output.value})[0], float32));
  for (const Update& state : model.state) outputs.push_back(copier.copy_all({state.value})[0]);
  return compile(inputs, outputs, {.threads = threads});
}

}  // namespace gyre
