#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "core/messages/message.hpp"
#include "model/file/saved_model.hpp"
#include "train/jobs/quantize_job.hpp"

namespace gyre {
namespace {

class QuantizeCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    EvalJob& evaluation = job_.evaluation;
    add_model_argument(arguments, evaluation.model);
    arguments.add("FILE", evaluation.file, "Data to score on, in place of the model's validation split", {});
    arguments.add("-o,--output", job_.output, "The model file to write", {.required = true, .placeholder = "MODEL"});
    arguments.add("--skip", job_.skipped, "A layer that stays float32; may be given again", {.placeholder = "LAYER"});
    arguments.add("--data-dir", evaluation.data_dir, "Where the model's own data now is", {.placeholder = "DIR"});
    arguments.add_flag("--no-scores", job_.skips_scores, "Only write the model, which needs no data", "FILE");
    arguments.add_hardware();
    arguments.add_plugin();
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    if (job_.skips_scores && !job_.evaluation.data_dir.empty())
      fail<InputError>("--data-dir has no effect with --no-scores; leave one of them out");
    check_output_path(job_.output, {model_file_at(job_.evaluation.model), job_.evaluation.file});
    job_.evaluation.hardware = context.hardware;
    CommandContext::print(run_quantize_job(job_, context.registry, context.callbacks()) + '\n');
    return 0;
  }

 private:
  QuantizeJob job_;
};

}  // namespace

std::shared_ptr<Command> make_quantize_command() { return std::make_shared<QuantizeCommand>(); }

}  // namespace gyre
