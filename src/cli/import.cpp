#include "exchange/onnx_import/import.hpp"
#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "core/messages/message.hpp"
#include "data/words.hpp"
#include "exchange/audio/formats.hpp"
#include "train/saved_network.hpp"
#include "train/weights.hpp"

namespace gyre {
namespace {

class Import : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.add("FILE", file_,
                  "An .onnx or .nam file, a model in RTNeural's or GuitarML's JSON, or a state dict as JSON",
                  {.required = true});
    arguments.add("-o,--output", output_, "The model file to write", {.required = true, .placeholder = "MODEL"});
    arguments.add("--shape", onnx_.shapes, "For ONNX: the sizes of an input's axes; a word keeps one free",
                  {.placeholder = "INPUT=1,576"});
    arguments.add("--constant", onnx_.constants, "For ONNX: a value that takes the place of an input",
                  {.placeholder = "INPUT=16000"});
    arguments.add("--state", onnx_.states, "For ONNX: makes a stream, in which that output is that input's next value",
                  {.placeholder = "INPUT=OUTPUT"});
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    check_output_path(output_, {file_});
    if (names_onnx()) return run_onnx(context);
    const ImportedModel imported = import_audio_model(file_);
    const Options root(Json{{"model", imported.layers}, {"loss", "mse"}}, file_);
    const Registry builtins;
    const NetworkConfig config(root, builtins);
    root.finish();
    config.check();
    const auto graph = std::make_shared<Graph>();
    const Network network = config.build(*graph, imported.signature, {.carry_state_if_causal = true});
    const SavedModel model = saved_model_of(graph, network, imported.signature, root.filled());
    set_values(model.weights, imported.weights);
    save_model(output_, model);
    for (const std::string& warning : imported.warnings) CommandContext::warn(warning);
    context.note(message("wrote a model of ", network.layers.size(), " layers to ", output_));
    return 0;
  }

 private:
  /// A file of an unknown suffix is JSON, unless a flag says otherwise.
  bool names_onnx() const {
    const std::string name = lower_case(file_);
    for (const char* suffix : {".pt", ".pth", ".ckpt", ".h5", ".keras", ".pb", ".tflite", ".ort"}) {
      if (name.ends_with(suffix))
        fail<InputError>(file_, ": Gyre does not read ", suffix, " files; export the model to ONNX, and import that");
    }
    const bool has_flag = !onnx_.shapes.empty() || !onnx_.constants.empty() || !onnx_.states.empty();
    if (has_flag && (name.ends_with(".json") || name.ends_with(".nam")))
      fail<InputError>(file_, ": --shape, --constant and --state are only for ONNX files; leave them out");
    return has_flag || name.ends_with(".onnx");
  }

  int run_onnx(const CommandContext& context) const {
    const OnnxImport imported = import_onnx(file_, onnx_);
    save_model(output_, imported.model);
    for (const std::string& warning : imported.warnings) CommandContext::warn(warning);
    std::int64_t count = 0;
    for (const Variable& weight : imported.model.weights) count += weight.value().size();
    context.note(message("wrote a model of ", count, " weights to ", output_));
    for (const std::string& note : imported.notes) context.note(note);
    return 0;
  }

  std::string file_;
  std::string output_;
  OnnxImportOptions onnx_;
};

}  // namespace

std::shared_ptr<Command> make_import_command() { return std::make_shared<Import>(); }

}  // namespace gyre
