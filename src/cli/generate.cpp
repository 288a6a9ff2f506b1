#include <algorithm>

#include "cli/commands.hpp"
#include "cli/model_arguments.hpp"
#include "cli/predict/predict_sequences.hpp"
#include "core/messages/message.hpp"
#include "data/known_form.hpp"
#include "gyre/model/model.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {
namespace {

class Generate : public Command {
 public:
  void declare(Arguments& arguments) override {
    add_model_argument(arguments, model_);
    arguments.add("--prompt", options_.prompt, "The start of the text", {.placeholder = "TEXT", .may_be_empty = true});
    arguments.add("--length", options_.length, "How many tokens to add", {.placeholder = "N"});
    arguments.add("--temperature", options_.temperature, "Lower is tamer; 0 always takes the likeliest token",
                  {.placeholder = "T"});
    add_top_arguments(arguments, options_.top_k, options_.top_p);
    arguments.add("--seed", seed_, "The same seed gives the same text", {.placeholder = "N"});
    arguments.add_hardware("1");
    arguments.add_quiet();
  }

  int run(const CommandContext& context) override {
    context.require_cpu("generate");
    options_.seed = static_cast<std::uint64_t>(seed_);
    const Model model = Model::load(model_, {.threads = std::max(1, context.hardware.threads)});
    if (model.outputs().empty()) fail<InputError>(model_, ": ", why_only_by_name());
    options_.prompt = KnownForm(model.signature().inputs.at(0).labels, model.signature().text_unit)(options_.prompt);
    CommandContext::print(options_.prompt + model.generate(options_) + '\n');
    return 0;
  }

 private:
  std::string model_;
  GenerateOptions options_;
  std::int64_t seed_ = 0;
};

}  // namespace

std::shared_ptr<Command> make_generate_command() { return std::make_shared<Generate>(); }

}  // namespace gyre
