// The only source that includes CLI11.
#include "gyre/cli/command_line.hpp"
#include "cli/signals.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>
#include <cmath>
#include <sstream>
#include <utility>

#include "cli/command.hpp"
#include "cli/host.hpp"
#include "cli/progress.hpp"
#include "cli/version.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "train/jobs/builtin_readers.hpp"

namespace gyre {
namespace {

constexpr int status_of_bad_input = 2;
constexpr std::int64_t max_threads = 1024;

thread_local const CommandHost* current_host = nullptr;

/// A host's callback may run a command of its own.
struct HostScope {
  explicit HostScope(const CommandHost& host) : outer(std::exchange(current_host, &host)) {}
  HostScope(const HostScope&) = delete;
  HostScope& operator=(const HostScope&) = delete;
  ~HostScope() { current_host = outer; }

  const CommandHost* outer;
};

template <class Number>
Number parse_number(const std::string& name, const std::string& text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0 || !std::isfinite(number)) {
    fail<InputError>(name, ": expected a ", std::integral<Number> ? "whole " : "", "number, 0 or more, not ",
                     in_quotes(text));
  }
  return number;
}

CLI::Option* add_option(CLI::App& app, const std::string& name, const std::string& help, const Arguments::Rules& rules,
                        const std::function<void(const std::string&)>& take) {
  const auto take_all = [=](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (value.empty() && !rules.may_be_empty) fail<InputError>(name, ": the value is empty");
      if (!rules.choices.empty() && std::ranges::find(rules.choices, value) == rules.choices.end()) {
        fail<InputError>(name, ": unknown value ", in_quotes(value), "; ", suggestion(value, rules.choices));
      }
      take(value);
    }
    return true;
  };
  std::string placeholder = rules.placeholder;
  if (placeholder.empty()) {
    for (const std::string& choice : rules.choices) placeholder += (placeholder.empty() ? "" : "|") + choice;
  }
  CLI::Option* option =
      app.add_option(name, CLI::callback_t(take_all), help)->required(rules.required)->type_name(placeholder);
  if (!rules.excludes.empty()) option->excludes(rules.excludes);
  return option;
}

/// Empty unless the line has a word that the parser does not know.
std::string unknown_word_problem(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining(true);
  if (extras.empty()) return {};
  const std::string word = extras.front().substr(0, extras.front().find('='));
  std::vector<std::string> names;
  if (app.get_subcommands().empty() && !word.starts_with('-')) {
    for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
    return message("unknown command ", in_quotes(word), "; ", suggestion(word, names));
  }
  if (!word.starts_with('-')) return message("unexpected argument ", in_quotes(extras.front()));
  for (const CLI::Option* option : (app.remaining().empty() ? app.get_subcommands().front() : &app)->get_options()) {
    if (option->nonpositional()) names.push_back(option->get_name());
  }
  return message("unknown option ", word, "; ", suggestion(word, names));
}

int parse_and_run(int argc, const char* const* argv, CommandContext& context) {
  CLI::App app("Train and run recurrent networks.", "gyre");
  app.set_version_flag("--version", version_text, "Show the version, the BLAS, the vector target and the threads");
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  std::vector<std::string> plugins;
  const std::vector<CommandEntry> commands = all_commands();
  for (const CommandEntry& entry : commands) {
    Arguments arguments(*app.add_subcommand(entry.name, entry.help)->group("Commands"), context, plugins);
    entry.command->declare(arguments);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream answer;
    const int status = app.exit(request, answer);
    CommandContext::print(answer.str());
    return status;
  } catch (const CLI::ParseError& error) {
    if (const std::string problem = unknown_word_problem(app); !problem.empty()) fail<InputError>(problem);
    fail<InputError>(error.what(), "; see --help");
  }
  if (app.get_subcommands().empty()) fail<InputError>("a command is required\n\n", app.help());
  if (context.hardware.device.tf32 && context.hardware.device.kind != Device::Kind::cuda)
    fail<InputError>("--tf32 is for a GPU; add --device cuda");
  if (context.hardware.device.blas && context.hardware.device.kind != Device::Kind::cpu)
    fail<InputError>("--blas is for the CPU; leave it or --device out");

  for (const std::string& plugin : plugins) context.registry.load_plugin(plugin);
  return std::ranges::find(commands, app.get_subcommands().front()->get_name(), &CommandEntry::name)
      ->command->run(context);
}

}  // namespace

void Arguments::add(const std::string& name, std::string& value, const std::string& help, const Rules& rules) {
  add_option(app_, name, help, rules, [&value](const std::string& text) { value = text; })->default_str(value);
}

void Arguments::add(const std::string& name, std::vector<std::string>& values, const std::string& help,
                    const Rules& rules) {
  CLI::Option* option =
      add_option(app_, name, help, rules, [&values](const std::string& text) { values.push_back(text); });
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
}

void Arguments::add(const std::string& name, std::int64_t& value, const std::string& help, const Rules& rules) {
  add_option(app_, name, help, rules, [name, &value](const std::string& text) {
    value = parse_number<std::int64_t>(name, text);
  })->default_str(message(value));
}

void Arguments::add(const std::string& name, double& value, const std::string& help, const Rules& rules) {
  add_option(app_, name, help, rules, [name, &value](const std::string& text) {
    value = parse_number<double>(name, text);
  })->default_str(Json(value).dump());
}

void Arguments::add_flag(const std::string& name, bool& value, const std::string& help, const std::string& excludes) {
  CLI::Option* option = app_.add_flag_callback(name, [&value] { value = true; }, help);
  if (!excludes.empty()) option->excludes(excludes);
}

void Arguments::add_hardware(const std::string& default_threads) {
  Device& device = context_.hardware.device;
  add_option(
      app_, "--device", "Where to compute; by default, cpu", {.choices = {"cpu", "cuda"}},
      [&device](const std::string& name) { device.kind = name == "cuda" ? Device::Kind::cuda : Device::Kind::cpu; });
  add_flag("--tf32", device.tf32, "Let a GPU round the factors of large products to 10 bits, which is faster");
  add_flag("--blas", device.blas, "Have BLAS do the large products on the CPU, in the place of Gyre's own kernel");
  add_option(app_, "--threads", "How many threads to use; by default, " + default_threads, {.placeholder = "N"},
             [&threads = context_.hardware.threads](const std::string& text) {
               const auto count = parse_number<std::int64_t>("--threads", text);
               if (count < 1 || count > max_threads) fail<InputError>("--threads: must be from 1 to ", max_threads);
               threads = static_cast<int>(count);
             });
}

void Arguments::add_plugin() {
  add("--plugin", plugins_, "A shared library that adds layers, losses or data types; may be repeated",
      {.placeholder = "LIBRARY"});
}

void Arguments::add_quiet() {
  app_.add_flag_callback("--quiet", [&log = context_.log] { log.hide_notes(); }, "Show only warnings and errors");
}

const CommandHost* CommandHost::current() { return current_host; }

int CommandHost::run(const std::vector<std::string>& words) {
  const HostScope host_scope(*this);
  const MemoryFiles::Scope files_scope(files);
  const CommandLog::Scope log_scope;
  std::vector<const char*> argv{"gyre"};
  for (const std::string& word : words) argv.push_back(word.c_str());
  try {
    TaskProgress progress;
    CommandContext context{.registry = with_builtin_readers()};
    return parse_and_run(static_cast<int>(argv.size()), argv.data(), context);
  } catch (const std::exception& error) {
    CommandLog::get().error(error.what());
    throw;
  }
}

int run_command_line(int argc, const char* const* argv, Registry registry) {
  const CommandLog::Scope log_scope;
  try {
    const SignalHandlers signals = SignalHandlers::removing_partial_files();
    TaskProgress progress;
    CommandContext context{.registry = with_builtin_readers(std::move(registry))};
    return parse_and_run(argc, argv, context);
  } catch (const InputError& error) {
    CommandLog::get().error(error.what());
    return status_of_bad_input;
  } catch (const std::bad_alloc&) {
    CommandLog::get().error("out of memory; a smaller batch_size, steps or layer size needs less");
  } catch (const std::exception& error) {
    CommandLog::get().error(error.what());
  }
  return EXIT_FAILURE;
}

}  // namespace gyre
