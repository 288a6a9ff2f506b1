#include "model/compile_model.hpp"

#include "core/signature/float64_fields.hpp"
#include "gyre/core/ops.hpp"
#include "model/model_copier.hpp"

namespace gyre {

Predictor compile_predictor(const SavedModel& model, const Hardware& hardware) {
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
    const DType dtype = is_float64(model.signature, output.target) ? float64 : float32;
    outputs.push_back(cast(copier.copy_all({output.value})[0], dtype));
    predictor.output_names.push_back(output.name);
    if (!output.per_step || !output.lengths.defined()) continue;
    outputs.push_back(cast(copier.copy_all({output.lengths})[0], int32));
    predictor.output_names.push_back(output.name + "_lengths");
  }
  predictor.function = compile(inputs, outputs, hardware.options());
  return predictor;
}

FixedModel fix_sizes(const SavedModel& model, std::int64_t steps, bool with_state) {
  FixedModel fixed;
  Graph& graph = fixed.graph;
  ModelCopier copier(model, graph);
  for (const Field& field : model.signature.inputs) {
    const Expr placeholder = copier.placeholder(field.name);
    for (const Expr& size : placeholder.node()->sizes)
      copier.bind(size, graph.value_of(size.node()->attributes.text == "batch" ? 1 : steps));
    fixed.inputs.push_back(copier.replace_by_input(placeholder, field.name));
    if (field.ragged) {
      copier.bind(copier.placeholder(field.lengths_name()),
                  graph.constant(Tensor::full(int32, {1}, static_cast<double>(steps))));
    }
  }
  for (const Update& state : model.state) {
    const Expr stored = state.variable.stored();
    if (with_state) {
      fixed.inputs.push_back(copier.replace_by_input(stored, state.variable.name()));
    } else {
      copier.bind(stored, graph.zeros(stored.dtype(), copier.shape_of(stored)));
    }
  }
  for (const SavedModel::Output& output : model.outputs)
    fixed.outputs.push_back(cast(copier.copy_all({output.value})[0], float32));
  if (with_state) {
    for (const Update& state : model.state) fixed.outputs.push_back(copier.copy_all({state.value})[0]);
  }
  return fixed;
}

Function compile_step(const SavedModel& model, int threads) {
  const FixedModel step = fix_sizes(model, 1, /*with_state=*/true);
  return compile(step.inputs, step.outputs, {.threads = threads});
}

}  // namespace gyre
