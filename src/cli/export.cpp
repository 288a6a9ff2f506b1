#include <algorithm>

#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "core/message.hpp"
#include "exchange/weights.hpp"

namespace gyre {
namespace {

bool has_scaler(const std::vector<Field>& fields) {
  return std::ranges::any_of(fields, [](const Field& field) { return !field.scale.empty() || !field.offset.empty(); });
}

class Export : public Command {
 public:
  void declare(Arguments& arguments) override {
    add_model_argument(arguments, model_);
    arguments.add("--format", format_, "safetensors: the weights, under PyTorch's names",
                  {.required = true, .choices = {"safetensors"}});
    arguments.add("-o,--output", output_, "The file to write", {.required = true, .placeholder = "FILE"});
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    check_output_path(output_, {model_file_at(model_)});
    const SavedModel model = load_model(model_);
    export_safetensors(model, output_);
    if (has_scaler(model.signature.inputs) || has_scaler(model.signature.targets)) {
      CommandContext::warn(
          R"(these weights work on scaled values; each column's offset and scale are in the file's metadata, under "signature")");
    }
    context.note(message("wrote ", model.weights.size() + model.aliases.size(), " tensors to ", output_));
    return 0;
  }

 private:
  std::string model_;
  std::string format_;
  std::string output_;
};

}  // namespace

std::shared_ptr<Command> make_export_command() { return std::make_shared<Export>(); }

}  // namespace gyre
