#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "model/model_state.hpp"

namespace gyre {

std::map<std::string, Tensor> complete_inputs(const Signature& signature, std::map<std::string, Tensor> inputs) {
  std::vector<std::string> names;
  for (const Field& field : signature.inputs) {
    names.push_back(field.name);
    if (field.ragged && std::ranges::count(names, field.lengths_name()) == 0) names.push_back(field.lengths_name());
  }
  for (const auto& [name, value] : inputs) {
    if (std::ranges::count(names, name) == 0)
      fail("the model has no input ", in_quotes(name), "; ", suggestion(name, names));
  }
  for (const Field& field : signature.inputs) {
    const auto given = inputs.find(field.name);
    if (given == inputs.end()) fail("the input ", in_quotes(field.name), " is missing");
    const Sizes& shape = given->second.shape();
    if (!field.ragged) continue;
    if (shape.size() < 2)
      fail("the input ", in_quotes(field.name), " must be [steps, batch, ...], but is ", given->second);
    inputs.try_emplace(field.lengths_name(), Tensor::full(int32, {shape[1]}, static_cast<double>(shape[0])));
  }
  return inputs;
}

Model::State::State(SavedModel model, const ModelOptions& options)
    : saved(std::move(model)), hardware{options.device, options.threads} {
  for (const SavedModel::Output& output : saved.outputs)
    outputs.push_back({output.name, output.per_step, output.target, output.decoding});
}

const Predictor& Model::State::predictor() {
  if (saved.outputs.empty()) fail<InputError>(why_only_by_name());
  if (saved.decoder) fail<InputError>("the model writes its output a token at a time; use decode");
  const std::scoped_lock lock(mutex_);
  if (!predictor_) predictor_ = compile_predictor(saved, hardware);
  return *predictor_;
}

const Function& Model::State::step() {
  const std::scoped_lock lock(mutex_);
  if (!step_) step_ = compile_step(saved, hardware.threads);
  return *step_;
}

const CompiledDecoder& Model::State::decoder() {
  if (!saved.decoder) fail<InputError>("the model has no decoder");
  const std::scoped_lock lock(mutex_);
  if (!decoder_) decoder_.emplace(saved, hardware);
  return *decoder_;
}

const NamedRunner& Model::State::named_runner() {
  const std::scoped_lock lock(mutex_);
  if (!named_runner_) named_runner_.emplace(saved, hardware);
  return *named_runner_;
}

Model Model::load(const std::filesystem::path& path, const ModelOptions& options) {
  return Model(std::make_shared<State>(load_any_model(path.string()), options));
}

Model Model::from_bytes(std::span<const std::byte> bytes, const ModelOptions& options) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return Model(std::make_shared<State>(parse_model(text, "the model's bytes"), options));
}

const Signature& Model::signature() const { return state_->saved.signature; }

const std::vector<Model::Output>& Model::outputs() const { return state_->outputs; }

const Json& Model::config() const { return state_->saved.config; }

bool Model::causal() const { return state_->saved.causal; }

std::map<std::string, Tensor> Model::predict(const std::map<std::string, Tensor>& inputs) const {
  const Predictor& predictor = state_->predictor();
  const std::map<std::string, Tensor> named = complete_inputs(signature(), inputs);
  std::vector<Tensor> arguments;
  for (const std::string& name : predictor.input_names) arguments.push_back(named.at(name));
  const std::vector<Tensor> values = predictor.function.call(arguments);
  std::map<std::string, Tensor> results;
  for (std::size_t i = 0; i < values.size(); ++i) results[predictor.output_names[i]] = values[i];
  return results;
}

std::map<std::string, Tensor> Model::run(const std::map<std::string, Tensor>& inputs) const {
  if (state_->saved.named_call.empty() || state_->named_runner().are_sequences(inputs)) return predict(inputs);
  return state_->named_runner().run(inputs);
}

Tensor Model::predict(const Tensor& input) const {
  if (outputs().empty()) fail<InputError>(why_only_by_name());
  if (signature().inputs.size() != 1 || outputs().size() != 1)
    fail("predict: the model has several inputs or outputs; give its inputs by name");
  return predict(std::map<std::string, Tensor>{{signature().inputs[0].name, input}}).at(outputs()[0].name);
}

}  // namespace gyre
