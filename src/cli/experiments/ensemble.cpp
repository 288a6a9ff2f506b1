#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "core/messages/message.hpp"
#include "model/file/saved_model.hpp"
#include "train/experiments/ensemble_job.hpp"

namespace gyre {
namespace {

class EnsembleCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.add("RUN", job_.members, "Run folders or model files, trained on the same data", {.required = true});
    arguments.add("-o,--output", job_.output, "The model file to write", {.required = true, .placeholder = "MODEL"});
    arguments.add("--data-dir", job_.data_dir, "Where the data now is, to fit a threshold or intervals to it",
                  {.placeholder = "DIR"});
    arguments.add_hardware();
    arguments.add_plugin();
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    std::vector<std::string> files;
    for (const std::string& member : job_.members) files.push_back(model_file_at(member));
    check_output_path(job_.output, files);
    job_.hardware = context.hardware;
    run_ensemble_job(job_, context.registry, context.callbacks());
    context.note(message("wrote the mean of ", files.size(), " models to ", job_.output));
    return 0;
  }

 private:
  EnsembleJob job_;
};

}  // namespace

std::shared_ptr<Command> make_ensemble_command() { return std::make_shared<EnsembleCommand>(); }

}  // namespace gyre
