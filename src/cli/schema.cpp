#include "core/options/schema.hpp"
#include "cli/commands.hpp"
#include "train/jobs/job_config.hpp"

namespace gyre {
namespace {

constexpr const char* reference_heading = R"(# Config reference

Written by `gyre schema --format markdown` from the options' declarations.

A config is JSON, with comments allowed. A string stands for an object with only a `type`, a lone value for a list of
one, and `null` for an option left out. An unknown, duplicate or mistyped key is an error. A config may be 4 MiB long,
and nest 64 levels deep.
)";

class Schema : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.add("--format", format_, "A JSON Schema for editors, or tables to read",
                  {.choices = {"json", "markdown"}});
    arguments.add_plugin();
  }

  int run(const CommandContext& context) override {
    const auto declare = [&](const Options& root) { declare_config(root, context.registry); };
    CommandContext::print(format_ == "json" ? json_schema(declare).pretty() + '\n'
                                            : reference_heading + markdown_reference(declare));
    return 0;
  }

 private:
  std::string format_ = "json";
};

}  // namespace

std::shared_ptr<Command> make_schema_command() { return std::make_shared<Schema>(); }

}  // namespace gyre
