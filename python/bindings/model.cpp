#include "gyre/model/model.hpp"

#include "core/signature/float64_fields.hpp"
#include "io/memory_files.hpp"
#include "model/file/float64_model.hpp"
#include "stream.hpp"

namespace gyre::python {
namespace {

/// With `exact`, in the form that keeps the most digits, as the commands use it.
Model model_in(std::string_view bytes, const std::string& path, const ModelOptions& options, bool exact) {
  MemoryFiles files{.inputs = {{path, bytes}}};
  const MemoryFiles::Scope scope(files);
  Model model = Model::load(path, options);
  const std::string other = exact && !float32_losses(model.signature()).empty() ? float64_model_bytes(path) : "";
  return other.empty() ? model : Model::from_bytes(std::as_bytes(std::span(other)), options);
}

Json description_of(const Field& field, const Signature& signature) {
  const DType dtype = is_float64(signature, field.name) ? float64 : field.dtype();
  return {{"name", field.name},
          {"dtype", to_string(dtype)},
          {"per_step", field.per_step()},
          {"shape", field.shape},
          {"lengths", field.ragged ? Json(field.lengths_name()) : Json()},
          {"columns", field.columns},
          {"labels", field.labels}};
}

std::string description_of(const Model& model) {
  Json inputs = Json::array();
  for (const Field& field : model.signature().inputs) inputs.push_back(description_of(field, model.signature()));
  Json outputs = Json::array();
  for (const Model::Output& output : model.outputs()) {
    const Field* target = model.signature().find(output.target);
    outputs.push_back({{"name", output.name},
                       {"per_step", output.per_step},
                       {"labels", target != nullptr ? Json(target->labels) : Json::array()}});
  }
  return Json{{"config", model.config()}, {"causal", model.causal()}, {"inputs", inputs}, {"outputs", outputs}}.dump();
}

nb::dict run_model(const Model& model, const std::map<std::string, Array>& inputs, bool as_sequences) {
  std::map<std::string, Tensor> results =
      without_gil([&] { return as_sequences ? model.predict(copies_of(inputs)) : model.run(copies_of(inputs)); });
  nb::dict arrays;
  for (auto& [name, tensor] : results) arrays[name.c_str()] = own_array(std::move(tensor));
  return arrays;
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("describe", [](const Model& model) { return description_of(model); })
      .def("run", run_model)
      .def("stream", [](const Model& model) { return new ArrayStream(without_gil([&] { return model.stream(); })); });
  module.def("load_model", [](const nb::bytes& bytes, const nb::bytes& path, int threads, bool on_gpu, bool exact) {
    const ModelOptions options{.threads = threads, .device = on_gpu ? Device::cuda() : Device::cpu()};
    return without_gil([&] { return model_in(view_of(bytes), std::string(view_of(path)), options, exact); });
  });
}

}  // namespace gyre::python
