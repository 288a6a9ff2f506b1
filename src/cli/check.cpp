#include "cli/commands.hpp"
#include "cli/config_arguments.hpp"
#include "train/jobs/check_job.hpp"

namespace gyre {
namespace {

class CheckCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    declare_config_arguments(arguments, config_);
    arguments.add_hardware();
    arguments.add_plugin();
  }

  int run(const CommandContext& context) override {
    CommandContext::print(
        run_check_job(config_, context.registry, {.on_warning = CommandContext::warn}, context.hardware));
    return 0;
  }

 private:
  ConfigSource config_;
};

}  // namespace

std::shared_ptr<Command> make_check_command() { return std::make_shared<CheckCommand>(); }

}  // namespace gyre
