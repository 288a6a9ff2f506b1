#include "check/trial.hpp"

#include "core/messages/message.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/layer_values.hpp"

namespace gyre {

Trial::Trial(const LayerFactory& make, const CheckOptions& check, const Settings& how)
    : settings(how), graph(std::make_shared<Graph>(check.seed)), layer(make()) {
  const Expr lengths = how.with_lengths ? graph->input("lengths", int32, {"batch"}) : Expr();
  std::vector<NeuralVariable> arguments;
  for (const CheckOptions::Input& input : check.inputs) {
    Field& field = signature.inputs.emplace_back(Field{.name = message("input_", inputs.size() + 1),
                                                       .steps = input.per_step ? "steps" : "",
                                                       .ragged = input.per_step && how.with_lengths,
                                                       .shape = input.shape});
    for (std::int64_t label = 0; label < input.classes; ++label) field.labels.push_back(std::to_string(label));
    std::vector<Axis> axes{"batch"};
    if (input.per_step) axes.emplace(axes.begin(), "steps");
    axes.insert(axes.end(), input.shape.begin(), input.shape.end());
    const Expr value = inputs.emplace_back(graph->input(field.name, field.is_label() ? int32 : how.dtype, axes));
    arguments.emplace_back(value, value, input.per_step ? lengths : Expr());
  }
  if (how.with_lengths) inputs.push_back(lengths);

  layer->set_dtype(how.dtype);
  if (how.carry_state) layer->carry_state();
  output = clear_padding((*layer)(arguments));
  penalty = cast(total_penalty(*graph), how.dtype);
  per_step = output.rank() > 1 && output.train().shape(1) == graph->size("batch");
  if (!per_step && (output.rank() == 0 || output.train().shape(0) != graph->size("batch"))) {
    fail("the output must be [steps, batch, ...] or [batch, ...], not ", output.train());
  }

  std::mt19937_64 engine(check.seed + 1);
  for (const Parameter& parameter : layer->parameters()) {
    const Tensor value = parameter.variable.value();
    parameter.variable.set(moved(value, random_values(engine, value.shape()), 0.25));
    if (parameter.trainable) trainable.push_back(parameter.variable);
  }
}

Expr Trial::objective() const {
  const Expr y = cast(output.train(), settings.dtype);
  Dim elements = 1;
  for (const Dim& size : y.shape()) elements = elements * size;
  return sum(y * reshape(cos(graph->iota(settings.dtype, elements)), y.shape())) + penalty;
}

std::vector<Trial::Measure> Trial::training_measures() const {
  std::vector<Measure> measures{{"the training output", output.train(), per_step}};
  std::vector<Expr> sources;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const Field& field = signature.inputs[i];
    if (field.is_label()) continue;
    sources.push_back(inputs[i]);
    measures.push_back({"the gradient of " + field.name, {}, field.per_step()});
  }
  for (const Variable& variable : trainable) {
    sources.push_back(variable.stored());
    measures.push_back({"the gradient of " + variable.name(), {}});
  }
  const std::vector<Expr> gradients = grad(objective(), sources);
  for (std::size_t i = 0; i < gradients.size(); ++i) measures[i + 1].value = gradients[i];
  measures.push_back({"the penalty", penalty});
  for (const Update& update : graph->get_updates()) {
    measures.push_back({"the new value of " + update.variable.name(), update.value});
  }
  return measures;
}

Function Trial::compiled(const std::vector<Expr>& outputs, const CompileOptions& options) const {
  return compile(inputs, outputs, options);
}

std::vector<Tensor> Trial::run(const Function& function, const Sample& sample) const {
  graph->random_state().reset();
  return function.call(sample.arguments(settings.dtype, settings.with_lengths));
}

}  // namespace gyre
