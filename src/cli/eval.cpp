#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "cli/predict/predict_sequences.hpp"
#include "train/jobs/eval_job.hpp"

namespace gyre {
namespace {

class EvalCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.add("MODEL", job_.model, "A run folder or a model file", {.required = true});
    arguments.add("FILE", job_.file, "Data to score, of the type that the model was trained on", {});
    arguments.add("--split", job_.split, "Without FILE, which part of the model's own data; by default, valid",
                  {.choices = {"valid", "test"}, .excludes = "FILE"});
    arguments.add("--data-dir", job_.data_dir, "Where the model's own data now is", {.placeholder = "DIR"});
    arguments.add("--by", job_.breakdowns, "For a forecast, adds the scores of each series, or of each distance ahead",
                  {.choices = {"series", "ahead"}});
    add_reading_arguments(arguments, job_.settings);
    add_search_arguments(arguments, job_.decoding);
    arguments.add_hardware();
    arguments.add_plugin();
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    job_.hardware = context.hardware;
    CommandContext::print(run_eval_job(job_, context.registry, context.callbacks()) + '\n');
    return 0;
  }

 private:
  EvalJob job_;
};

}  // namespace

std::shared_ptr<Command> make_eval_command() { return std::make_shared<EvalCommand>(); }

}  // namespace gyre
