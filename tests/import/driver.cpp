// Serves the tests of this folder, which are in Python since ONNX's own tools are. Each line of its input is a request
// as JSON, and is answered by one. Tensors travel as safetensors files.
#include <iostream>

#include "exchange/onnx_import/import.hpp"
#include "gyre/model/model.hpp"
#include "io/safetensors.hpp"

namespace {

using gyre::Json;
using gyre::Tensor;
using Tensors = std::map<std::string, Tensor>;

Json import_model(const Json& request) {
  const auto texts = [&](const char* key) { return request.at(key).as<std::vector<std::string>>(); };
  const gyre::OnnxImport imported =
      gyre::import_onnx(request.at("file").as_string(), {texts("shapes"), texts("constants"), texts("states")});
  gyre::save_model(request.at("model").as_string(), imported.model);
  return {{"notes", imported.notes}, {"warnings", imported.warnings}};
}

/// "input" has a row for each step, and so has the result "output".
Tensors stream(const gyre::Model& model, const Tensors& inputs) {
  gyre::Stream stream = model.stream();
  const Tensor& steps = inputs.at("input");
  const std::size_t size = stream.output_size();
  Tensor outputs = Tensor::zeros(gyre::float32, {steps.shape()[0], static_cast<std::int64_t>(size)});
  for (std::int64_t step = 0; step < steps.shape()[0]; ++step) {
    stream.step(steps.values<float>().subspan(step * steps.shape()[1], steps.shape()[1]),
                outputs.mutable_values<float>().subspan(step * size, size));
  }
  return {{"output", outputs}};
}

Json answer(const Json& request) {
  const std::string& action = request.at("action").as_string();
  if (action == "ops") return {{"ops", gyre::importable_onnx_ops()}};
  if (action == "import") return import_model(request);
  const gyre::Model model = gyre::Model::load(request.at("model").as_string());
  const std::string& path = request.at("tensors").as_string();
  const Tensors inputs = gyre::read_safetensors(path).tensors;
  gyre::write_safetensors(path, {action == "run"       ? model.run(inputs)
                                 : action == "predict" ? model.predict(inputs)
                                                       : stream(model, inputs)});
  return Json::object();
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = answer(Json::parse(line));
    } catch (const gyre::Error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply.dump() << '\n' << std::flush;
  }
}
