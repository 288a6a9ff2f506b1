#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "core/messages/message.hpp"
#include "exchange/audio/formats.hpp"
#include "train/saved_network.hpp"
#include "train/weights.hpp"

namespace gyre {
namespace {

class Import : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.add("FILE", file_, "A model in RTNeural's or GuitarML's JSON, or a state dict as JSON",
                  {.required = true});
    arguments.add("-o,--output", output_, "The model file to write", {.required = true, .placeholder = "MODEL"});
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    check_output_path(output_, {file_});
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
  std::string file_;
  std::string output_;
};

}  // namespace

std::shared_ptr<Command> make_import_command() { return std::make_shared<Import>(); }

}  // namespace gyre
