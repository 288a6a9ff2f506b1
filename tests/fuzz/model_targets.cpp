#include <algorithm>
#include <filesystem>

#include "core/graph/tensor_storage.hpp"
#include "data/files/text_file.hpp"
#include "exchange/audio/formats.hpp"
#include "exchange/c/export.hpp"
#include "exchange/onnx.hpp"
#include "exchange/onnx_import/import.hpp"
#include "exchange/weights.hpp"
#include "fuzz/targets.hpp"
#include "gyre/cli/command_line.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/model/model.hpp"
#include "gyre/runtime/function.hpp"
#include "io/config.hpp"
#include "io/safetensors.hpp"
#include "model/file/named_call.hpp"
#include "train/jobs/check_job.hpp"
#include "train/jobs/eval_job.hpp"
#include "train/jobs/train_job.hpp"
#include "train/loop/cluster.hpp"
#include "train/saved_network.hpp"
#include "train/weights.hpp"

namespace gyre::fuzz {
namespace {

void train_a_step(const ConfigSource& source, ExistingRun existing) {
  Cluster alone;
  bool stepped = false;
  run_train_job({source, scratch_path("run"), existing, {.threads = 1}}, registry(), alone,
                {.on_step = [&](const StepRecord&) { stepped = true; }, .should_stop = [&] { return stepped; }});
}

/// What follows a zero byte is a `--set`.
void config(std::string_view input) {
  const std::size_t end = input.find('\0');
  ConfigSource source{scratch_file("config.json", input.substr(0, end)), {}, "."};
  if (end != std::string_view::npos) source.overrides.emplace_back(input.substr(end + 1));
  if (leaves_folder(read_config(source.file, source.overrides))) return;
  run_check_job(source, registry(), {});
  // Compiling takes many times as long as all before it.
  if (input.size() % 8 == 0) train_a_step(source, ExistingRun::overwrite);
}

Tensor small_value(const Field& field) {
  Sizes shape = field.per_step() ? Sizes{3, 2} : Sizes{2};
  shape.insert(shape.end(), field.shape.begin(), field.shape.end());
  return Tensor::full(field.dtype(), shape, 1);
}

Network build(Graph& graph, const Options& root, const Signature& signature, const NetworkSettings& settings = {}) {
  const NetworkConfig network(root, registry());
  root.finish();
  network.check();
  return network.build(graph, signature, settings);
}

/// A line for each equation.
void equations(std::string_view input) {
  Json cell{{"type", "cell"}, {"size", 3}, {"state", Json::array({"h"})}, {"step", Json::array()}};
  for (const std::string_view line : lines_of(input)) cell["step"].push_back(line);
  if (input.starts_with("c ")) cell["state"].push_back("c");
  if (input.starts_with("S ")) cell["state"] = {{"h", "size"}, {"S", Json::array({2, "input_size"})}};
  const Signature signature{.inputs = {{.name = "input", .ragged = true, .shape = {3}}},
                            .targets = {{.name = "target", .ragged = true, .shape = {3}}}};
  Graph graph;
  const Network network = build(graph, Options(Json{{"model", cell}, {"loss", "mse"}}, "config"), signature);
  std::vector<Expr> results = grad(network.loss.train(), variables_of(network, /*only_trainable=*/true));
  results.push_back(network.loss.train());
  const Tensor value = small_value(signature.inputs[0]);
  const Batch batch{{"input", value}, {"target", value}, {"lengths", Tensor::of(std::vector<std::int32_t>{2, 3})}};
  compile(expressions_of(network.inputs), results, {.threads = 1}).call(arguments_of(batch, network.inputs));
}

/// Writes a safetensors file with the right checksum. The input is such a file without one, or is JSON with the
/// metadata parsed and the tensors' shapes, so that changes reach what lies behind the checksum.
void write_tensor_file(std::string_view input, const std::string& path) {
  if (!input.starts_with("{\"")) return write_safetensors(path, parse_safetensors(input, "input"));
  const Json json = Json::parse(input);
  TensorFile file;
  for (const std::string& key : json.at("metadata").keys()) file.metadata[key] = json.at("metadata").at(key).dump();
  for (const std::string& name : json.at("tensors").keys()) {
    const Json& tensor = json.at("tensors").at(name);
    const Sizes shape = tensor.at("shape").as<Sizes>();
    if (checked_count(shape) > 10'000) throw Error("a file with such weights would be too large to fuzz");
    file.tensors[name] = Tensor::full(tensor.at("dtype") == Json("I64") ? int64 : float32, shape, 0.25);
  }
  write_safetensors(path, file);
}

void predict(const std::string& path) {
  const Model model = Model::load(path);
  std::map<std::string, Tensor> inputs;
  for (const Field& field : model.signature().inputs) inputs[field.name] = small_value(field);
  if (model.outputs().empty() || model.outputs()[0].decoding.empty()) {
    model.predict(inputs);
  } else {
    model.decode(inputs, {.beam_size = 2, .best = 2});
  }
}

void run_by_steps(const std::string& path) {
  const Model model = Model::load(path);
  if (!model.outputs().empty() && model.outputs()[0].decoding == "decoder") {
    model.decode_text({"a b"}, {.alignments = true});
    model.score_text({"a b"}, {"x"});
  } else if (!model.signature().text_unit.empty()) {
    model.generate({.prompt = "a", .length = 2});
  } else {
    Stream stream = model.stream();
    Tensor output = Tensor::zeros(float32, {static_cast<std::int64_t>(stream.output_size())});
    stream.step(Tensor::zeros(float32, {static_cast<std::int64_t>(stream.input_size())}).values<float>(),
                output.mutable_values<float>());
  }
}

/// As an imported model runs, with 2 for the size of each free axis.
void run_by_name(const std::string& path) {
  Graph graph;
  std::map<std::string, Tensor> inputs;
  for (const NamedCall::Port& input : named_call_from_json(load_any_model(path), graph).inputs) {
    Sizes shape;
    for (const Dim& size : input.value.shape()) shape.push_back(size.is_constant() ? size.value() : 2);
    inputs[input.name] = Tensor::full(input.value.dtype(), shape, 1);
  }
  Model::load(path).run(inputs);
}

void evaluate(const std::string& path) {
  if (!leaves_folder(load_model(path).config.at("data")))
    run_eval_job({.model = path, .data_dir = ".", .hardware = {.threads = 1}}, registry(), {});
}

/// The command catches every exception, so this finds only what the sanitizers do.
void predict_a_file(const std::string& path, const char* output_name) {
  const Json data = load_model(path).config.at("data");
  if (leaves_folder(data)) return;
  const std::string output = scratch_path(output_name);
  const std::vector<const char*> words{
      "gyre",       "predict",
      path.c_str(), data.at("valid").items().empty() ? "" : data.at("valid").items()[0].as_string().c_str(),
      "-o",         output.c_str(),
      "--quiet",    "--threads=1"};
  run_command_line(static_cast<int>(words.size()), words.data());
}

void model(std::string_view input) {
  using Path = const std::string&;
  const std::string file = scratch_path("model.safetensors");
  write_tensor_file(input, file);
  pick<void (*)(Path)>(input,
                       {predict, run_by_steps, run_by_name, evaluate, [](Path path) { predict_a_file(path, "p.csv"); },
                        [](Path path) { predict_a_file(path, "p.jsonl"); },
                        [](Path path) { export_onnx(load_model(path), scratch_path("m.onnx"), false); },
                        [](Path path) { export_c(load_model(path), scratch_path("m.c")); },
                        [](Path path) {
                          const SavedModel saved = load_model(path);
                          export_safetensors(saved, scratch_path("m.safetensors"));
                          export_rtneural(saved, scratch_path("m.json"));
                          export_guitarml(saved, scratch_path("m.json"));
                        }})(file);
}

void checkpoint(std::string_view input) {
  std::filesystem::remove_all(scratch_path("run"));
  std::filesystem::create_directory(scratch_path("run"));
  write_tensor_file(input, scratch_path("run/checkpoint.safetensors"));
  train_a_step({"resumed.json", {"train.epochs=3"}}, ExistingRun::resume);
}

void import(std::string_view input) {
  const ImportedModel imported = import_audio_model(scratch_file("import.json", input));
  const Options root(Json{{"model", imported.layers}, {"loss", "mse"}}, "import.json");
  const auto graph = std::make_shared<Graph>();
  const Network network = build(*graph, root, imported.signature, {.carry_state_if_causal = true});
  const SavedModel saved = saved_model_of(graph, network, imported.signature, root.filled());
  set_values(saved.weights, imported.weights);
  save_model(scratch_path("model.safetensors"), saved);
  if (input.size() % 4 == 0) run_by_steps(scratch_path("model.safetensors"));
}

/// A file of one step has the names of tests/import/exported.
void onnx(std::string_view input) {
  OnnxImportOptions options;
  if (input.find("cn") != std::string_view::npos && input.size() % 2 == 0) options.states = {"h=hn", "c=cn"};
  const std::string file = scratch_path("model.safetensors");
  save_model(file, import_onnx(input, "input", ".", options).model);
  pick<void (*)(const std::string&)>(input, {run_by_name, predict, run_by_steps})(file);
}

}  // namespace

std::vector<Target> model_targets() {
  return {{"config", config, true}, {"equations", equations},
          {"model", model, true},   {"checkpoint", checkpoint, true},
          {"import", import, true}, {.name = "onnx", .run = onnx, .takes_protobuf = true}};
}

}  // namespace gyre::fuzz
